// Package v1 has the version of Website that is stored.
// +kubebuilder:object:generate=true
// +groupName=example.kubematrix.dev
package v1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/scheme"
)

var builder = &scheme.Builder{GroupVersion: schema.GroupVersion{Group: "example.kubematrix.dev", Version: "v1"}}

// AddToScheme registers this version's types.
var AddToScheme = builder.Register(&Website{}, &WebsiteList{}).AddToScheme
