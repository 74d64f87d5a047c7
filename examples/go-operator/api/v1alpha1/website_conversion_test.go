package v1alpha1

import (
	"testing"

	v1 "example.com/website/api/v1"
)

func TestEverySizeSurvivesARoundTrip(t *testing.T) {
	if testing.Short() {
		t.Skip("it tries a million sizes")
	}
	for size := range int32(1_000_000) {
		var hub v1.Website
		var back Website
		if err := (&Website{Spec: WebsiteSpec{Size: &size}}).ConvertTo(&hub); err != nil {
			t.Fatal(err)
		}
		if err := back.ConvertFrom(&hub); err != nil || *back.Spec.Size != size {
			t.Fatalf("size %d came back as %v: %v", size, back.Spec.Size, err)
		}
	}
}
