#include "unit.h"

#include <fnmatch.h>

#include "host/container.h"
#include "host/engine_files.h"
#include "host/workload.h"
#include "sampler/name_matcher.h"

#define TASK "0123456789abcdef0123456789abcdef"
#define ID TASK TASK
#define TEN "abcdefghij"

static struct cursor over(const char *text)
{
	return cursor_over(text, strlen(text));
}

TEST(units_users_and_ids_of_ecs)
{
	static const struct {
		const char *path, *unit, *id;
		uid_t user;
	} cases[] = {
		{ "/system.slice/nginx.service", "nginx.service", "", 0 },
		{ "/system.slice/system-getty.slice/getty@tty1.service/a", "getty@tty1.service", "",
		  0 },
		{ "/system.slice/_cpu.service", "cpu.service", "", 0 },
		{ "/user.slice/user-1000.slice/user@1000.service/app.slice/a.service", "a.service",
		  "", 1000 },
		{ "/user.slice/user-7x.slice", "", "", 0 },
		{ "/system.slice/containerd.service/kubepods.slice:cri-containerd:" ID, "", ID, 0 },
		{ "/ecs/" TASK "/" TASK "-2570483", "", TASK "-2570483", 0 },
		{ "/ecstasks.slice/ecstasks-" TASK ".slice/docker-" ID ".scope",
		  "docker-" ID ".scope", ID, 0 },
		{ "/ecs/" TASK "/" TASK "-", "", "", 0 },
	};
	struct container container;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		container_from_cgroup(cases[i].path, &container);
		assert_string_equal(container.unit, cases[i].unit);
		assert_string_equal(container.id, cases[i].id);
		assert_int_equal(container.user, cases[i].user);
	}
}

TEST(workloads_of_pods)
{
	static const char *const cases[][3] = {
		{ "checkout-7d9f8b6c5d-x2x9k", "", "checkout" },
		{ "proxy-https-x2x9k", "", "proxy-https" },
		{ "backup-29012345-x2x9k", "", "backup" },
		{ "db-12", "", "db" },
		{ "web-2-7d9f8b6c5d-x2x9k", "", "web-2" },
		{ "debug-shell", "", "debug-shell" },
		{ "x2x9k", "", "x2x9k" },
		{ TEN TEN TEN TEN TEN "-7d9f8b6x2x9k", "", TEN TEN TEN TEN TEN },
		{ "etcd-node-1", "node-1", "etcd" },
		{ "etcd-node-1", "other", "etcd-node-1" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_int_equal(workload_of_pod(cases[i][0], cases[i][1]), strlen(cases[i][2]));
}

TEST(workloads_of_commands)
{
	static const char *const cases[][2] = {
		{ "/usr/bin/python3.11 -uB -W ignore -Xdev /srv/app.py -m x", "app.py" },
		{ "python3.13t -um http.server 80", "http.server" },
		{ "python -mcelery", "celery" },
		{ "python3 -Ic pass secret", "" },
		{ "python3 - secret", "" },
		{ "python3 -W", "" },
		{ "python3 -- -odd.py", "-odd.py" },
		{ "java -Xmx1g -cp a.jar:b.jar -Dx=y com.shop.Main arg", "com.shop.Main" },
		{ "java -server -javaagent:a.jar -jar /opt/shop.jar", "shop.jar" },
		{ "java -p mods --add-opens a/b=c --module=shop/shop.Main", "shop.Main" },
		{ "java -jar -Ddb.password=secret -Xmx1g shop.jar secret", "shop.jar" },
		{ "java @options arg", "" },
		{ "node -r tracing --max-old-space-size=99 dist/server.js", "server.js" },
		{ "node -e code", "" },
		{ "node --heapsnapshot-signal SIGUSR2 server.js", "server.js" },
		{ "ruby -W0e secret", "" },
		{ "ruby -Kue secret", "" },
		{ "ruby -0777ne secret", "" },
		{ "ruby -KE -W:no-deprecated -K x.rb secret", "x.rb" },
		{ "perl -de secret", "" },
		{ "perl -d:Trace -dt=Trace -CE -Mautodie x.pl", "x.pl" },
		{ "php -- secret", "" },
		{ "php -E secret", "" },
		{ "php --process-code secret", "" },
		{ "php -F each.php -- secret", "each.php" },
		{ "zsh --emulate sh -c secret", "" },
		{ "ruby3.1 -W0 -I lib -rset bin/rails server", "rails" },
		{ "perl -w -Mstrict -I lib x.pl", "x.pl" },
		{ "perl -lne print file", "" },
		{ "php8.2 -d a=b -f artisan", "artisan" },
		{ "php -S localhost:80", "" },
		{ "dotnet exec --depsfile a.json Shop.dll", "Shop.dll" },
		{ "dotnet build", "" },
		{ "bash -euo pipefail deploy.sh", "deploy.sh" },
		{ "sh -ec secret", "" },
		{ "bash /dev/fd/63", "" },
		{ "node_exporter file", "" },
		{ "php-fpm8.2 file", "" },
		{ "", "" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		size_t size = strlen(cases[i][0]) + 1;
		const char *name;
		char words[128];

		for (size_t at = 0; at < size; at++)
			words[at] = (char)(cases[i][0][at] == ' ' ? '\0' : cases[i][0][at]);
		name = workload_of_command(cursor_over(words, size));
		assert_string_equal(name ? name : "", cases[i][1]);
	}
}

TEST(names_of_log_files)
{
	struct container_names names = { 0 };
	char cut[NAME_MAX + 1];

	names_from_log_link("web-0_shop_side-car-" TASK ".log", ID, &names);
	names_from_log_link("web-0_shop_" ID ".log", ID, &names);
	names_from_log_link("_-", ID, &names);
	names_from_pod_folder("shop_web-0_other", "uid", &names);
	assert_string_equal(names.pod, "");
	names_from_log_link("web-0_shop_side-car-" ID ".log", ID, &names);
	assert_string_equal(names.pod, "web-0");
	assert_string_equal(names.namespace, "shop");
	assert_string_equal(names.container, "side-car");

	names = (struct container_names){ 0 };
	assert_int_equal(snprintf(cut, sizeof(cut), "%0209d_shop_app-" TASK ".log", 0), NAME_MAX);
	names_from_log_link(cut, ID, &names);
	assert_string_equal(names.container, "app");
}

TEST(file_that_is_half_written_gives_no_name)
{
	static const char config[] =
		"{\"Args\":[{\"Name\":\"/no\"}],\"Name\":\"/k8s_app_web\",\"Config\":{\"Labels\":"
		"{\"a\":null,\"io.kubernetes.container.name\":\"app\"}}}";
	static const char stored[] =
		"[{\"names\":null,\"id\":\"1\"},{\"names\":[\"a\",\"b\"],\"id\":\"2\"}";
	struct container_names names = { 0 };

	for (size_t len = 0; len < strlen(config); len++)
		names_from_config(cursor_over(config, len), &names);
	for (size_t len = 0; len < strlen(stored); len++)
		names_from_storage(cursor_over(stored, len), "2", &names);
	assert_string_equal(names.container, "");
	names_from_config(over(config), &names);
	assert_string_equal(names.container, "app");
	names = (struct container_names){ 0 };
	names_from_storage(over(stored), "2", &names);
	assert_string_equal(names.container, "a");
}

TEST(folders_of_engines)
{
	char folder[16];

	assert_true(folder_from_daemon_json(over("{\"a\": [1],\r\n \"data-root\": \"/big\"}"),
					    folder, sizeof(folder)));
	assert_string_equal(folder, "/big");
	assert_true(folder_from_daemon_json(over("\xef\xbb\xbf{\"data-root\": \"/bom\"}"), folder,
					    sizeof(folder)));
	assert_string_equal(folder, "/bom");
	assert_false(folder_from_daemon_json(over("{\"data-root\": \"/" TEN TEN "\"}"), folder,
					     sizeof(folder)));
	assert_true(folder_from_storage_conf(
		over("#graphroot = \"/a\"\r\n\tgraphroot='/b' # c\r\n"), folder, sizeof(folder)));
	assert_string_equal(folder, "/b");
	assert_false(folder_from_storage_conf(over("graphroot = \"/a"), folder, sizeof(folder)));
}

static bool any_matches(const struct name_matcher *matchers, uint32_t count, const char *name)
{
	char padded[16] = "";

	snprintf(padded, sizeof(padded), "%s", name);
	while (count--)
		if (name_matches(&matchers[count], padded))
			return true;
	return false;
}

/* Each glob is tried behind more and more others, and so in every place of a matcher. */
TEST(globs_match_as_fnmatch_does)
{
	static const char *const globs[] = {
		"ab",	 "a*",	 "*b",		"*",  "a*b*a", "?b",	 "[!a]*",
		"[]a]b", "a\\*", "[[:digit:]]", "a[", "**a",   "*ab*ab", "fifteen-bytes-?"
	};
	static const char *const names[] = {
		"",  "a",  "ab",     "aba", "abab",	      "bb", "]b", "a*",
		"7", "a[", "aabbab", "b/a", "fifteen-bytes-x"
	};
	static struct name_matcher matchers[MAX_NAME_MATCHERS];

	for (size_t i = 0; i < COUNT_OF(globs) * 40; i++) {
		const char *glob = globs[i % COUNT_OF(globs)];
		uint32_t count = 0;

		for (size_t before = 0; before < i / COUNT_OF(globs); before++)
			assert_null(name_matchers_add(matchers, &count, "zz"));
		assert_null(name_matchers_add(matchers, &count, glob));
		for (size_t j = 0; j < COUNT_OF(names); j++)
			assert_int_equal(any_matches(matchers, count, names[j]),
					 !fnmatch(glob, names[j], 0));
	}
}

TEST(long_name_matches_what_the_kernel_keeps)
{
	static struct name_matcher matchers[MAX_NAME_MATCHERS];
	uint32_t count = 0;
	struct error *error;

	for (int i = 0; i < 32; i++)
		assert_null(name_matchers_add(matchers, &count, "systemd-journald"));
	assert_true(any_matches(matchers, count, "systemd-journal"));
	assert_false(any_matches(matchers, count, "systemd-journa"));
	error = name_matchers_add(matchers, &count, "a");
	assert_non_null(error);
	error_free(error);
}

RUN_TESTS(T(units_users_and_ids_of_ecs), T(workloads_of_pods), T(workloads_of_commands),
	  T(names_of_log_files), T(file_that_is_half_written_gives_no_name), T(folders_of_engines),
	  T(globs_match_as_fnmatch_does), T(long_name_matches_what_the_kernel_keeps))
