package example;

import static org.junit.jupiter.api.Assertions.assertEquals;

import io.fabric8.kubernetes.api.model.ConfigMapBuilder;
import io.fabric8.kubernetes.api.model.ServiceBuilder;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;

/** The fabric8 client against whichever cluster KUBECONFIG names. */
class ClientTest {
  private static final KubernetesClient CLIENT = new KubernetesClientBuilder().build();

  @AfterAll
  static void close() {
    CLIENT.close();
  }

  @Test
  void configMapComesBackAsItWent() {
    var sent = new ConfigMapBuilder().withNewMetadata().withName("a").endMetadata();
    CLIENT.resource(sent.addToData("k", "v").build()).create();
    assertEquals(Map.of("k", "v"), CLIENT.configMaps().withName("a").get().getData());
  }

  @Test
  void cronJobsCanBeListed() {
    assertEquals(List.of(), CLIENT.batch().v1().cronjobs().list().getItems());
  }

  @Test
  void serviceCanBeReplacedWithoutItsClusterIp() {
    var service = new ServiceBuilder().withNewMetadata().withName("a").endMetadata();
    service.withNewSpec().addNewPort().withPort(80).endPort().endSpec();
    var created = CLIENT.resource(service.build()).create();
    var replaced = CLIENT.resource(service.build()).update();
    assertEquals(created.getSpec().getClusterIP(), replaced.getSpec().getClusterIP());
  }
}
