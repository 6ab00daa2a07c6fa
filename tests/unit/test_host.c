#include "unit.h"

#include "host/container.h"
#include "host/probe.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD "0f9c1e52-7d3b-4c8a-9e21-5b6a7c8d9e0f"
#define POD_UNIT "0f9c1e52_7d3b_4c8a_9e21_5b6a7c8d9e0f"

TEST(containers_of_each_runtime)
{
	static const char *const cases[][3] = {
		{ "/docker/" ID, ID, "" },
		{ "/system.slice/docker-" ID ".scope", ID, "" },
		{ "/system.slice/docker-" ID ".scope/init.scope", ID, "" },
		{ "/machine.slice/libpod-" ID ".scope/container", ID, "" },
		{ "/libpod_parent/libpod-" ID, ID, "" },
		{ "/kubepods/burstable/pod" POD "/" ID, ID, POD },
		{ "/kubepods/burstable/pod" POD "/crio-" ID, ID, POD },
		{ "/kubepods.slice/kubepods-pod" POD_UNIT ".slice/crio-" ID ".scope", ID, POD },
		{ "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" POD_UNIT
		  ".slice/cri-containerd-" ID ".scope",
		  ID, POD },
		{ "/system.slice/containerd.service/kubepods-pod" POD_UNIT
		  ".slice:cri-containerd:" ID,
		  ID, POD },
		/* A container's monitor is not in the container. */
		{ "/machine.slice/libpod-conmon-" ID ".scope", "", "" },
		{ "/kubepods/pod" POD "/crio-conmon-" ID, "", POD },
		{ "/system.slice/docker.service", "", "" },
		{ "/docker/" ID "0", "", "" },
		{ "/", "", "" },
	};
	struct container container;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		container_from_cgroup(cases[i][0], &container);
		assert_string_equal(container.id, cases[i][1]);
		assert_string_equal(container.pod, cases[i][2]);
	}
}

TEST(upstream_version_of_a_distribution_kernel)
{
	assert_int_equal(
		kernel_version_from("6.1.0-18-amd64", "#1 SMP Debian 6.1.76-1 (2024-02-01)", ""),
		KERNEL(6, 1, 76));
	assert_int_equal(kernel_version_from("6.2.0-39-generic", "#40-Ubuntu SMP",
					     "Ubuntu 6.2.0-39.40-generic 6.2.16"),
			 KERNEL(6, 2, 16));
	assert_int_equal(kernel_version_from("6.3.9-arch1-1", "#1 SMP", ""), KERNEL(6, 3, 9));
	assert_int_equal(kernel_version_from("6.9-rc1", "#1 SMP Debian 2024", ""), KERNEL(6, 9, 0));
}

TEST(edges_of_the_freezing_range)
{
	assert_false(kernel_can_freeze(KERNEL(5, 18, 19)));
	assert_true(kernel_can_freeze(KERNEL(5, 19, 0)));
	assert_true(kernel_can_freeze(KERNEL(6, 1, 35)));
	assert_false(kernel_can_freeze(KERNEL(6, 1, 36)));
	assert_true(kernel_can_freeze(KERNEL(6, 2, 0)));
	assert_true(kernel_can_freeze(KERNEL(6, 3, 9)));
	assert_false(kernel_can_freeze(KERNEL(6, 3, 10)));
}

RUN_TESTS(T(containers_of_each_runtime), T(upstream_version_of_a_distribution_kernel),
	  T(edges_of_the_freezing_range))
