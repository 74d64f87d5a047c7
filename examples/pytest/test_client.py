"""The official Python client against whichever cluster KUBECONFIG names."""

import os
from datetime import datetime, timezone

import pytest
from kubernetes import client, config

MINOR = int(os.environ["KUBEMATRIX_VERSION"].split(".")[1])


@pytest.fixture(autouse=True, scope="session")
def cluster():
    config.load_kube_config()


def test_a_config_map_comes_back_as_it_went():
    api = client.CoreV1Api()
    api.create_namespaced_config_map("default", {"metadata": {"name": "a"}, "data": {"k": "v"}})
    assert api.read_namespaced_config_map("a", "default").data == {"k": "v"}


def test_a_lease_keeps_its_microseconds():
    now = datetime(2024, 3, 1, 10, 0, 0, 123456, timezone.utc)
    lease = client.V1Lease(metadata=client.V1ObjectMeta(name="a"), spec=client.V1LeaseSpec(renew_time=now))
    assert client.CoordinationV1Api().create_namespaced_lease("default", lease).spec.renew_time == now


@pytest.mark.skipif(MINOR < 21, reason="CronJob v1 came in 1.21")
def test_cron_jobs_can_be_listed():
    assert client.BatchV1Api().list_namespaced_cron_job("default").items == []
