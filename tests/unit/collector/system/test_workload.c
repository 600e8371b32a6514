#include "tests/support/test.h"

#include "collector/system/workload.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define DOCKER_ID "d0c4e56789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER_ID "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210"
#define UID "11111111-2222-3333-4444-555555555555"
#define SLICE "kubepods-burstable-pod11111111_2222_3333_4444_555555555555.slice"
#define POD "namespace=shop,pod=web-7d9f8b6c5-x2x4z,service=web,workload=web"

static void put_file(const char *name, const char *contents) {
    g_autofree char *path = scratch_path(name);
    g_autofree char *directory = g_path_get_dirname(path);
    assert_int_equal(g_mkdir_with_parents(directory, 0700), 0);
    assert_true(g_file_set_contents(path, contents, -1, NULL));
}

static void test_cgroups_give_labels(void **state) {
    static const struct {
        const char *cgroups, *labels;
        bool is_complete;
    } cases[] = {
        {"0::/kubepods.slice/kubepods-burstable.slice/" SLICE "/cri-containerd-" ID ".scope\n",
         "container=my-app," POD, true},
        {"0::/../../" SLICE "/crio-" ID ".scope/container\n", "container=my-app," POD, true},
        {"0::/system.slice/containerd.service/" SLICE ":cri-containerd:" ID "\n",
         "container=my-app," POD, true},
        {"9:rdma:/\n4:cpu,cpuacct:/kubepods/pod" UID "/" ID "\n0::/system.slice/k3s.service\n",
         "container=my-app," POD, true},
        {"0::/docker-" DOCKER_ID ".scope/kubelet.slice/" SLICE "/cri-containerd-" ID ".scope\n",
         "container=my-app," POD, true},
        {"0::/kubepods/besteffort/pod" UID "/" OTHER_ID "\n", POD, false},
        {"0::/" SLICE "/crio-conmon-" ID ".scope\n", POD, true},
        {"0::/kubepods/pod99999999-2222-3333-4444-555555555555/" OTHER_ID "\n",
         "container=fedcba987654,pod=99999999-2222-3333-4444-555555555555", false},
        {"0::/system.slice/docker-" DOCKER_ID ".scope\n", "container=busy_wu,service=redis", true},
        {"0::/machine.slice/libpod-" OTHER_ID ".scope\n", "container=fedcba987654", false},
        {"0::/system.slice/redis-6379.service/a.scope\n",
         "service=redis-6379,unit=redis-6379.service", true},
        {"3:cpu:/x.service\n1:name=systemd:/system.slice/system-pg.slice/pg@15-main.service\n",
         "service=pg,unit=pg@15-main.service", true},
        {"0::/user.slice/user-7.slice/session-c12.scope\n",
         "service=session,unit=session-c12.scope", true},
        {"0::/user.slice/user-7.slice/user@7.service/app.slice/run-u45.service\n",
         "service=run,unit=run-u45.service", true},
        {"0::/a,b=\x01.service\n", "service=a_b__,unit=a_b__.service", true},
        {"0::/\n", "", true},
        {"", "", true},
    };
    put_file("host/var/log/containers/web-7d9f8b6c5-x2x4z_shop_my-app-" ID ".log", "");
    put_file("host/var/log/pods/shop_web-7d9f8b6c5-x2x4z_" UID "/my-app/0.log", "");
    put_file("host/var/lib/docker/containers/" DOCKER_ID "/config.v2.json",
             "{\"Name\":\"/busy_wu\",\"Config\":{\"Image\":\"host:5000/lib/redis:7@sha256:12\"}}");
    g_autofree char *host = scratch_path("host");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *labels = g_strdup("");
        bool is_complete = workload_add_labels(&labels, cases[i].cgroups, host);
        assert_string_equal(labels, cases[i].labels);
        assert_int_equal(is_complete, cases[i].is_complete);
    }
}

static void test_a_given_label_wins(void **state) {
    g_autofree char *labels = g_strdup("service=mine");
    workload_add_labels(&labels, "0::/a.service\n", NULL);
    assert_string_equal(labels, "service=mine,unit=a.service");
}

static void test_pods_of_one_workload_share_a_name(void **state) {
    static const char *const cases[][2] = {
        {"my-web-7d9f8b6c5d-x2x4z", "my-web"},
        {"agent-9xk2p", "agent"},
        {"db-12", "db"},
        {"backup-28930455-7hzvk", "backup"},
        {"reduce-28930455-3-7hzvk", "reduce"},
        {"api-v2-5c689d88bb-4w2fq", "api-v2"},
        {"redis-cache", "redis-cache"},
        {"a-rather-long-name-for-a-deployment-of-this-company-7d9f8bx2x4z",
         "a-rather-long-name-for-a-deployment-of-this-company"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *workload = workload_of_pod(cases[i][0]);
        assert_string_equal(workload, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cgroups_give_labels),
        cmocka_unit_test(test_a_given_label_wins),
        cmocka_unit_test(test_pods_of_one_workload_share_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
