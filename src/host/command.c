#include "host/command.h"

#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "abi/arch.h"
#include "base/executable.h"
#include "base/io.h"

#define HEAD_BYTES (64 * KIB) /* a runtime's launcher has the names of its libraries in these */
#define MAX_LISTING MIB
#define BLANKS " \t\r"

static bool read_head(struct command *command)
{
	autoclose int fd = open(command->path, O_RDONLY | O_CLOEXEC);
	ssize_t got;

	command->head.len = 0;
	if (fd < 0 || !vec_reserve(&command->head, HEAD_BYTES))
		return false;
	got = read(fd, command->head.at, HEAD_BYTES);
	command->head.len = MAX(got, 0);
	return got > 0;
}

/* "#!/usr/bin/node", or "#!/usr/bin/env -S A=1 node --flag". */
static const char *interpreter_in(char *line)
{
	char *rest, *word = strtok_r(strsep(&line, "\n"), BLANKS, &rest);

	if (word && !strcmp(base_name(word), "env"))
		while ((word = strtok_r(NULL, BLANKS, &rest)) &&
		       (*word == '-' || strchr(word, '=')))
			continue;
	return word;
}

bool command_open(struct command *command, const char *path)
{
	const char *interpreter;

	*command = (struct command){ 0 };
	snprintf(command->path, sizeof(command->path), "%s", path);
	if (!read_head(command) || !starts_with(buffer_string(&command->head), "#!"))
		return true;
	interpreter = interpreter_in(command->head.at + strlen("#!"));
	return interpreter && executable_find(interpreter, command->path) && read_head(command);
}

/* As ldd(1) does. The loader runs nothing of the program, which is about to be run in any case. */
static bool list_libraries(const char *path, struct buffer *listing)
{
	char *const argv[] = { ARCH_LOADER, "--list", (char *)path, NULL };
	autoclose int output = memory_file(NULL, 0);
	posix_spawn_file_actions_t actions;
	bool spawned;
	pid_t pid;

	if (output < 0 || posix_spawn_file_actions_init(&actions))
		return false;
	spawned = !posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) &&
		  !posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) &&
		  !posix_spawn(&pid, *argv, &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return spawned && TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0)) == pid &&
	       !lseek(output, 0, SEEK_SET) && read_all(output, MAX_LISTING, listing);
}

/* A listing's lines are "\tNAME => PATH (ADDRESS)". */
static bool path_in(char *line, char found[PATH_MAX])
{
	char *path = strstr(line, " => "), *end = strrchr(line, ' ');

	if (!path)
		return false;
	*end = '\0';
	return end > path + strlen(" => ") && realpath(path + strlen(" => "), found);
}

bool command_library(const struct command *command, const char *prefix, char found[PATH_MAX])
{
	const struct cursor head = buffer_cursor(&command->head);
	autovec struct buffer listing = { 0 };

	if (!memmem(head.data, head.size, prefix, strlen(prefix)) ||
	    !list_libraries(command->path, &listing) || !*buffer_string(&listing))
		return false;
	for (char *rest = listing.at, *line; (line = strsep(&rest, "\n"));)
		if (starts_with(line + strspn(line, BLANKS), prefix))
			return path_in(line, found);
	return false;
}

struct error *command_each_file(const char *path, command_file_fn *visit, void *context)
{
	scoped(command_free) struct command command;
	autovec struct buffer listing = { 0 };
	const Elf64_Ehdr *header;
	char found[PATH_MAX];
	struct cursor head;

	if (!command_open(&command, path))
		return NULL;
	TRY(visit(context, command.path));
	/* Another C library, such as musl, is its own loader. */
	head = buffer_cursor(&command.head);
	header = cursor_bytes(&head, sizeof(*header));
	for (size_t i = 0; header && i < header->e_phnum; i++) {
		struct cursor at = cursor_at(&head, header->e_phoff + i * sizeof(Elf64_Phdr));
		Elf64_Phdr segment = { 0 };

		cursor_read(&at, &segment, sizeof(segment));
		at = cursor_at(&head, segment.p_offset);
		if (segment.p_type == PT_INTERP && realpath(cursor_string(&at), found))
			TRY(visit(context, found));
	}
	if (!list_libraries(command.path, &listing) || !*buffer_string(&listing))
		return NULL;
	for (char *rest = listing.at, *line; (line = strsep(&rest, "\n"));)
		if (path_in(line, found) ||
		    (sscanf(line, "\t%4095[^ ]", found) == 1 && *found == '/'))
			TRY(visit(context, found));
	return NULL;
}

void command_free(struct command *command)
{
	vec_free(&command->head);
}
