package v1

import (
	"context"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	v1 "example.com/website/api/v1"
	"example.com/website/api/v1alpha1"
)

var k8s client.Client

func TestWebhooks(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Webhooks")
}

var _ = BeforeSuite(func() {
	ctrl.SetLogger(zap.New(zap.WriteTo(GinkgoWriter)))
	Expect(v1.AddToScheme(scheme.Scheme)).To(Succeed())
	Expect(v1alpha1.AddToScheme(scheme.Scheme)).To(Succeed())
	environment := &envtest.Environment{
		CRDDirectoryPaths:     []string{"../../../config/crd/bases"},
		WebhookInstallOptions: envtest.WebhookInstallOptions{Paths: []string{"../../../config/webhook/manifests.yaml"}},
	}
	config, err := environment.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(environment.Stop)
	k8s, err = client.New(config, client.Options{})
	Expect(err).NotTo(HaveOccurred())

	local := environment.WebhookInstallOptions
	server := webhook.NewServer(webhook.Options{Host: local.LocalServingHost, Port: local.LocalServingPort, CertDir: local.LocalServingCertDir})
	manager, err := ctrl.NewManager(config, ctrl.Options{WebhookServer: server, Metrics: metrics.Options{BindAddress: "0"}})
	Expect(err).NotTo(HaveOccurred())
	Expect(SetupWithManager(manager)).To(Succeed())
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	go func() {
		defer GinkgoRecover()
		Expect(manager.Start(ctx)).To(Succeed())
	}()
	// The apiserver takes the configurations up a moment after they are stored.
	Eventually(func() error { return k8s.Create(ctx, site("probe", "nginx"), client.DryRunAll) }, "30s").Should(MatchError(ContainSubstring("denied")))
})

func site(name, image string) *v1.Website {
	return &v1.Website{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: v1.WebsiteSpec{Image: image}}
}

var _ = Describe("A Website", func() {
	It("is refused with no tag", func(ctx SpecContext) {
		Expect(k8s.Create(ctx, site("untagged", "nginx"))).To(MatchError(ContainSubstring("the image needs a tag")))
	})

	It("gets one replica, which v1alpha1 calls its size", func(ctx SpecContext) {
		created := site("plain", "nginx:1")
		Expect(k8s.Create(ctx, created)).To(Succeed())
		var old v1alpha1.Website
		Expect(k8s.Get(ctx, client.ObjectKeyFromObject(created), &old)).To(Succeed())
		Expect(old.Spec.Size).To(HaveValue(BeEquivalentTo(1)))
	})
})
