// The manager of a small operator. `go generate ./...` rewrites what controller-gen makes.
package main

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object rbac:roleName=manager crd webhook paths=../... output:crd:dir=../config/crd/bases output:rbac:dir=../config/rbac output:webhook:dir=../config/webhook

import (
	"errors"
	"flag"
	"log"

	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	v1 "example.com/website/api/v1"
	"example.com/website/api/v1alpha1"
	"example.com/website/internal/controller"
	webhookv1 "example.com/website/internal/webhook/v1"
)

var (
	probeAddress = flag.String("health-probe-bind-address", ":8081", "where /readyz is served")
	webhookHost  = flag.String("webhook-host", "127.0.0.1", "the address of the webhook server; empty for all")
	webhookPort  = flag.Int("webhook-port", 9443, "the port of the webhook server")
	leaderElect  = flag.Bool("leader-elect", false, "run as in a Pod: load only its configuration, and hold a Lease")
)

func main() {
	flag.Parse()
	ctrl.SetLogger(zap.New())
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	load := ctrl.GetConfig
	if *leaderElect {
		load = rest.InClusterConfig
	}
	config, err := load()
	if err := errors.Join(err, v1.AddToScheme(scheme.Scheme), v1alpha1.AddToScheme(scheme.Scheme)); err != nil {
		return err
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics:                       metrics.Options{BindAddress: "0"},
		HealthProbeBindAddress:        *probeAddress,
		WebhookServer:                 webhook.NewServer(webhook.Options{Host: *webhookHost, Port: *webhookPort}),
		LeaderElection:                *leaderElect,
		LeaderElectionID:              "website.example.kubematrix.dev",
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	err = errors.Join(
		(&controller.WebsiteReconciler{Client: manager.GetClient()}).SetupWithManager(manager),
		webhookv1.SetupWithManager(manager),
		manager.AddReadyzCheck("webhooks", manager.GetWebhookServer().StartedChecker()),
	)
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}
