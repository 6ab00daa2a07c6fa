#include "host/workload.h"

#include "abi/names.h"
#include "base/text.h"

/* Kubernetes draws from the first, and spells the digits of a template's hash with the second. */
#define RANDOM "bcdfghjklmnpqrstvwxz2456789"
#define HASHED "456789bcdf"
#define RANDOM_LENGTH 5
#define GENERATED_LENGTH 63 /* at most; what comes before the random part is cut to fit */

/* The length without a last part of @least to @most of @letters, if the name has one. */
static size_t without(const char *name, size_t len, const char *letters, size_t least, size_t most)
{
	size_t start = len;

	while (start && strchr(letters, name[start - 1]))
		start--;
	return start > 1 && name[start - 1] == '-' && len - start >= least && len - start <= most ?
		       start - 1 :
		       len;
}

size_t workload_of_pod(const char *pod, const char *node)
{
	size_t len = strlen(pod), owner = without(pod, len, RANDOM, RANDOM_LENGTH, RANDOM_LENGTH);
	size_t shorter;

	if (*node)
		return len > strlen(node) + 1 && ends_with(pod, node) &&
				       pod[len - strlen(node) - 1] == '-' ?
			       len - strlen(node) - 1 :
			       len;
	if (owner == len && len == GENERATED_LENGTH &&
	    strspn(pod + len - RANDOM_LENGTH, RANDOM) == RANDOM_LENGTH)
		return without(pod, len - RANDOM_LENGTH, HASHED, 1, 10);
	if (owner == len) /* a StatefulSet's has a number */
		return without(pod, len, DIGITS, 1, 4);
	/* A Deployment's owner has a hash, and a CronJob's the minute. */
	shorter = without(pod, owner, HASHED, 6, 10);
	return shorter < owner ? shorter : without(pod, owner, DIGITS, 8, 10);
}

/* Lists of options have a space on either side of each. */
struct interpreter {
	const char *name;
	const char *valued;  /* letters whose value is attached, or else is the next word */
	const char *open;    /* letters that take the rest of their word, which may be nothing */
	const char *paired;  /* letters that take just the next letter */
	const char *inlined; /* letters that bring the code itself, so that there is no script */
	const char *naming;  /* letters whose value is what runs */
	const char *valued_words, *inlined_words, *naming_words;
	bool no_clusters; /* each option is a word */
};

/* clang-format off */
#define SHELL(shell) \
	{ shell, "oO", "", "", "cs", "", " --rcfile --init-file --emulate +o +O ", "", "", false }
#define NODE(node) \
	{ node, "", "", "", "", "", \
	  " -r --require --import --loader --experimental-loader -C --conditions --env-file " \
	  "--env-file-if-exists --title --inspect-port --debug-port --inspect-publish-uid " \
	  "--input-type --experimental-default-type --watch-path --icu-data-dir --openssl-config " \
	  "--tls-cipher-list --tls-keylog --secure-heap --secure-heap-min --redirect-warnings " \
	  "--disable-warning --disable-proto --unhandled-rejections --dns-result-order " \
	  "--network-family-autoselection-attempt-timeout --max-http-header-size " \
	  "--stack-trace-limit --v8-pool-size --use-largepages --allow-fs-read --allow-fs-write " \
	  "--experimental-policy --policy-integrity --snapshot-blob --cpu-prof-dir " \
	  "--cpu-prof-name --cpu-prof-interval --heap-prof-dir --heap-prof-name " \
	  "--heap-prof-interval --heapsnapshot-signal --heapsnapshot-near-heap-limit " \
	  "--diagnostic-dir --report-dir --report-directory --report-filename --report-signal " \
	  "--trace-event-categories --trace-event-file-pattern --trace-require-module " \
	  "--test-concurrency --test-name-pattern --test-reporter --test-reporter-destination " \
	  "--test-shard --test-timeout ", \
	  " -e --eval -p --print -pe --run --test ", "", true }

static const struct interpreter interpreters[] = {
	{ "python", "WX", "", "", "c", "m", " --check-hash-based-pycs ", "", "", false },
	{ "pypy", "WX", "", "", "c", "m", " --jit ", "", "", false },
	{ "ruby", "CEIrX", ":Fix", "K", "e", "",
	  " --enable --disable --encoding --external-encoding --internal-encoding ", "", "", false },
	{ "perl", "I", ":=CDFMimx", "", "eE", "", "", "", "", false },
	/* After its -- come the arguments of a script that is on standard input. */
	{ "php", "cdtz", "", "", "rSBREa", "fF", " --define --php-ini --docroot --zend-extension ",
	  " -- --run --server --process-begin --process-code --process-end ",
	  " --file --process-file ", false },
	/* -jar takes no value: more options may come between it and the file. */
	{ "java", "", "", "", "", "",
	  " -cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules "
	  "--add-opens --add-exports --add-reads --patch-module --limit-modules "
	  "--enable-native-access --source ", "", " -m --module ", true },
	{ "dotnet", "", "", "", "", "",
	  " --runtimeconfig --depsfile --additionalprobingpath --additional-deps --fx-version "
	  "--roll-forward ", "", "", true },
	NODE("node"), NODE("nodejs"),
	SHELL("sh"), SHELL("bash"), SHELL("dash"), SHELL("zsh"),
};
/* clang-format on */

/* As in python3.13t, but not in php-fpm or node_exporter. */
static const struct interpreter *interpreter_named(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(interpreters); i++) {
		const char *rest = name + strlen(interpreters[i].name);
		size_t version;

		if (!starts_with(name, interpreters[i].name))
			continue;
		version = strspn(rest, DIGITS ".");
		if (!rest[version] || (version && !strcmp(rest + version, "t")))
			return &interpreters[i];
	}
	return NULL;
}

enum role {
	ROLE_FLAG,
	ROLE_VALUED,
	ROLE_INLINED,
	ROLE_NAMING,
};

/* Sets @value to one that is attached, or to NULL. */
static enum role role_of(const struct interpreter *interpreter, const char *word,
			 const char **value)
{
	size_t len = strcspn(word, "=");

	*value = word[len] ? word + len + 1 : NULL;
	if (text_lists(interpreter->valued_words, word, len))
		return ROLE_VALUED;
	if (text_lists(interpreter->inlined_words, word, len))
		return ROLE_INLINED;
	if (text_lists(interpreter->naming_words, word, len))
		return ROLE_NAMING;
	if (interpreter->no_clusters || word[1] == '-')
		return ROLE_FLAG;
	for (const char *at = word + 1; *at && !strchr(interpreter->open, *at); at++) {
		*value = at[1] ? at + 1 : NULL;
		if (strchr(interpreter->valued, *at))
			return ROLE_VALUED;
		if (strchr(interpreter->inlined, *at))
			return ROLE_INLINED;
		if (strchr(interpreter->naming, *at))
			return ROLE_NAMING;
		at += at[1] && strchr(interpreter->paired, *at);
	}
	return ROLE_FLAG;
}

/* A script that comes through a descriptor has no name, and Java's @FILE may hide any options. */
static const char *name_of(const struct interpreter *interpreter, const char *word)
{
	if (strlen(word) >= WORD_BYTES - 1 || starts_with(word, "/dev/") ||
	    starts_with(word, "/proc/") || *word == '@' || !*base_name(word) ||
	    !strcmp(word, "-") || !strcmp(word, "."))
		return NULL;
	if (!strcmp(interpreter->name, "dotnet") && !ends_with(word, ".dll"))
		return NULL;
	return base_name(word);
}

const char *workload_of_command(struct cursor words)
{
	const struct interpreter *interpreter = interpreter_named(base_name(cursor_string(&words)));

	while (interpreter && cursor_left(&words)) {
		const char *word = cursor_string(&words), *value;
		enum role role;

		if (!strcmp(interpreter->name, "dotnet") && !strcmp(word, "exec"))
			continue;
		if ((*word != '-' && *word != '+') || !word[1])
			return name_of(interpreter, word);
		role = role_of(interpreter, word, &value);
		if (role == ROLE_INLINED ||
		    (role == ROLE_NAMING && strlen(word) >= OPTION_BYTES - 1))
			return NULL;
		if (!strcmp(word, "--"))
			return name_of(interpreter, cursor_string(&words));
		if (role != ROLE_FLAG && !value)
			value = cursor_string(&words);
		if (role == ROLE_NAMING)
			return name_of(interpreter, value);
	}
	return NULL;
}
