package controller

import (
	"context"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	v1 "example.com/website/api/v1"
)

var k8s client.Client

func TestController(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Controller")
}

var _ = BeforeSuite(func() {
	Expect(v1.AddToScheme(scheme.Scheme)).To(Succeed())
	environment := &envtest.Environment{CRDDirectoryPaths: []string{"../../config/crd/bases"}, ErrorIfCRDPathMissing: true}
	config, err := environment.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(environment.Stop)
	k8s, err = client.New(config, client.Options{})
	Expect(err).NotTo(HaveOccurred())
})

var _ = Describe("A Website", Ordered, func() {
	site := &v1.Website{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"}, Spec: v1.WebsiteSpec{Image: "nginx:1"}}
	key := client.ObjectKeyFromObject(site)
	reconcile := func(ctx context.Context) {
		Expect((&WebsiteReconciler{Client: k8s}).Reconcile(ctx, ctrl.Request{NamespacedName: key})).To(BeZero())
	}

	It("gets a Deployment, and reports how much of it is ready", func(ctx SpecContext) {
		Expect(k8s.Create(ctx, site)).To(Succeed())
		reconcile(ctx)
		reconcile(ctx)
		var deployment appsv1.Deployment
		Expect(k8s.Get(ctx, key, &deployment)).To(Succeed())
		Expect(metav1.IsControlledBy(&deployment, site)).To(BeTrue())

		// envtest has no controllers, so the test plays their part.
		deployment.Status = appsv1.DeploymentStatus{Replicas: 1, ReadyReplicas: 1}
		Expect(k8s.Status().Update(ctx, &deployment)).To(Succeed())
		reconcile(ctx)
		Expect(k8s.Get(ctx, key, site)).To(Succeed())
		Expect(site.Status.ReadyReplicas).To(BeEquivalentTo(1))
	})

	It("leaves the directory before it goes", func(ctx SpecContext) {
		directory := directoryOf(site)
		Expect(k8s.Delete(ctx, site)).To(Succeed())
		Expect(k8s.Get(ctx, key, site)).To(Succeed())
		reconcile(ctx)
		Expect(k8s.Get(ctx, key, site)).To(MatchError(ContainSubstring("not found")))
		Expect(k8s.Get(ctx, client.ObjectKeyFromObject(directory), directory)).To(Succeed())
		Expect(directory.Data).To(BeEmpty())
	})
})
