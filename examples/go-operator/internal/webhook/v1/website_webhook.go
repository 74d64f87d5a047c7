// Package v1 defaults, validates and converts Websites.
package v1

import (
	"context"
	"errors"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	v1 "example.com/website/api/v1"
)

// +kubebuilder:webhook:path=/mutate-example-kubematrix-dev-v1-website,mutating=true,failurePolicy=fail,sideEffects=None,groups=example.kubematrix.dev,resources=websites,verbs=create;update,versions=v1,name=default.example.kubematrix.dev,admissionReviewVersions=v1
// +kubebuilder:webhook:path=/validate-example-kubematrix-dev-v1-website,mutating=false,failurePolicy=fail,sideEffects=None,groups=example.kubematrix.dev,resources=websites,verbs=create;update,versions=v1,name=validate.example.kubematrix.dev,admissionReviewVersions=v1

type hooks struct{}

// SetupWithManager also serves conversion, if the manager's scheme has both versions.
func SetupWithManager(manager ctrl.Manager) error {
	return ctrl.NewWebhookManagedBy(manager, &v1.Website{}).WithDefaulter(hooks{}).WithValidator(hooks{}).Complete()
}

func (hooks) Default(_ context.Context, website *v1.Website) error {
	if spec := &website.Spec; spec.Replicas == nil {
		one := int32(1)
		spec.Replicas = &one
	}
	return nil
}

func (hooks) ValidateCreate(_ context.Context, website *v1.Website) (admission.Warnings, error) {
	if !strings.Contains(website.Spec.Image, ":") {
		return nil, errors.New("the image needs a tag")
	}
	return nil, nil
}

func (h hooks) ValidateUpdate(ctx context.Context, _, website *v1.Website) (admission.Warnings, error) {
	return h.ValidateCreate(ctx, website)
}

func (hooks) ValidateDelete(context.Context, *v1.Website) (admission.Warnings, error) {
	return nil, nil
}
