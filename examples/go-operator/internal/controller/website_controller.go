// Package controller gives each Website a Deployment, and lists it in its namespace's directory.
package controller

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "example.com/website/api/v1"
)

const (
	// Directory is a ConfigMap that all Websites of a namespace share, so no owner reference can tidy it.
	Directory = "websites"
	Finalizer = "example.kubematrix.dev/directory"
)

// +kubebuilder:rbac:groups=example.kubematrix.dev,resources=websites,verbs=get;list;watch;update;patch
// +kubebuilder:rbac:groups=example.kubematrix.dev,resources=websites/status,verbs=get;update;patch
// +kubebuilder:rbac:groups=example.kubematrix.dev,resources=websites/finalizers,verbs=update
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch;create;patch

type WebsiteReconciler struct {
	client.Client
}

func (r *WebsiteReconciler) SetupWithManager(manager ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(manager).For(&v1.Website{}).Owns(&appsv1.Deployment{}).Complete(r)
}

func (r *WebsiteReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var site v1.Website
	if err := r.Get(ctx, request.NamespacedName, &site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !site.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, r.finalize(ctx, &site)
	}
	if controllerutil.AddFinalizer(&site, Finalizer) {
		return ctrl.Result{}, r.Update(ctx, &site)
	}
	directory := directoryOf(&site)
	_, err := controllerutil.CreateOrPatch(ctx, r.Client, directory, func() error {
		if directory.Data == nil {
			directory.Data = map[string]string{}
		}
		directory.Data[site.Name] = site.Spec.Image
		return nil
	})
	if err != nil {
		return ctrl.Result{}, err
	}
	deployment, err := r.deploy(ctx, &site)
	if err != nil || site.Status.ReadyReplicas == deployment.Status.ReadyReplicas {
		return ctrl.Result{}, err
	}
	site.Status.ReadyReplicas = deployment.Status.ReadyReplicas
	return ctrl.Result{}, r.Status().Update(ctx, &site)
}

func (r *WebsiteReconciler) deploy(ctx context.Context, site *v1.Website) (*appsv1.Deployment, error) {
	labels := map[string]string{"website": site.Name}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Name}}
	_, err := controllerutil.CreateOrPatch(ctx, r.Client, deployment, func() error {
		spec := &deployment.Spec
		if spec.Selector == nil {
			spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
			spec.Template.Labels = labels
			spec.Template.Spec.Containers = []corev1.Container{{Name: "web"}}
		}
		spec.Replicas = site.Spec.Replicas
		spec.Template.Spec.Containers[0].Image = site.Spec.Image
		return ctrl.SetControllerReference(site, deployment, r.Scheme())
	})
	return deployment, err
}

func (r *WebsiteReconciler) finalize(ctx context.Context, site *v1.Website) error {
	removal := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data": {%q: null}}`, site.Name))
	if err := r.Patch(ctx, directoryOf(site), removal); client.IgnoreNotFound(err) != nil {
		return err
	}
	controllerutil.RemoveFinalizer(site, Finalizer)
	return client.IgnoreNotFound(r.Update(ctx, site))
}

func directoryOf(site *v1.Website) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: Directory}}
}
