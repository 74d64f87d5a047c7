// Package v1alpha1 has the first version of Website, in which replicas was called size.
// +kubebuilder:object:generate=true
// +groupName=example.kubematrix.dev
package v1alpha1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/scheme"
)

var builder = &scheme.Builder{GroupVersion: schema.GroupVersion{Group: "example.kubematrix.dev", Version: "v1alpha1"}}

// AddToScheme registers this version's types.
var AddToScheme = builder.Register(&Website{}, &WebsiteList{}).AddToScheme
