/* The broker's list of the ELF files in the folders that the user named, whatever they are called.
 */
#pragma once

#include "base/dict.h"

/* Adds their paths to @paths, the shallowest first. One of @tops may itself be such a file. */
void loose_files_list(const string_vec *tops, struct dict *paths);
/* It sets errno only if the read fails. */
bool has_elf_magic(int fd);
/* Opens @path_fd to read if it is a regular file that begins as ELF does. Else -1. */
int open_elf(int path_fd);
