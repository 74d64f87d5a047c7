package v1alpha1

import (
	"sigs.k8s.io/controller-runtime/pkg/conversion"

	v1 "example.com/website/api/v1"
)

func (w *Website) ConvertTo(hub conversion.Hub) error {
	to := hub.(*v1.Website)
	to.ObjectMeta = w.ObjectMeta
	to.Spec = v1.WebsiteSpec{Image: w.Spec.Image, Replicas: w.Spec.Size}
	to.Status = v1.WebsiteStatus(w.Status)
	return nil
}

func (w *Website) ConvertFrom(hub conversion.Hub) error {
	from := hub.(*v1.Website)
	w.ObjectMeta = from.ObjectMeta
	w.Spec = WebsiteSpec{Image: from.Spec.Image, Size: from.Spec.Replicas}
	w.Status = WebsiteStatus(from.Status)
	return nil
}
