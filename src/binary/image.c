#include "binary/image.h"

#include <libdeflate.h>
#include <sys/stat.h>
#include <zstd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"
#include "unwind/cfi.h"

#define MAX_SECTION (3072 * MIB)
#define FREE_EXPANSION (16 * MIB)
#define MAX_EXPANSION 128 /* times, beyond that */
#define MAX_CODE_SEGMENTS 256
#define COMPRESS_ZSTD 2

static bool segment_at(const struct image *image, size_t index, GElf_Phdr *segment)
{
	return index < image->header.e_phnum && gelf_getphdr(image->elf, (int)index, segment);
}

static struct section bytes_at(const struct image *image, uint64_t offset, uint64_t size,
			       uint64_t address)
{
	struct cursor from = cursor_at(&image->bytes, offset);

	return (struct section){ cursor_slice(&from, size), address };
}

void notes_build_id(struct cursor notes, size_t alignment, char *build_id)
{
	while (cursor_left(&notes) && !*build_id) {
		uint32_t name_size = cursor_u32(&notes), size = cursor_u32(&notes),
			 type = cursor_u32(&notes);
		const char *name = cursor_bytes(&notes, name_size);
		const void *id;

		cursor_bytes(&notes, -notes.pos % alignment);
		id = cursor_bytes(&notes, size);
		if (!notes.overrun && type == NT_GNU_BUILD_ID && name_size == 4 &&
		    !memcmp(name, "GNU", 4) && size >= 2 && size <= MAX_BUILD_ID)
			text_hex(build_id, id, size);
		cursor_bytes(&notes, -notes.pos % alignment);
	}
}

uint64_t expansion_limit(size_t packed)
{
	return MIN(FREE_EXPANSION + MAX_EXPANSION * (uint64_t)packed, MAX_SECTION);
}

/* The size that a compressed section says it will have, or 0. */
static uint64_t claimed_size(const struct image *image, Elf_Scn *section, const GElf_Shdr *header,
			     struct cursor contents)
{
	GElf_Chdr packed;

	if (header->sh_flags & SHF_COMPRESSED)
		return gelf_getchdr(section, &packed) ? packed.ch_size : 0;
	if (!starts_with(image_section_name(image, header), ".zdebug_"))
		return 0;
	cursor_bytes(&contents, strlen("ZLIB"));
	return __builtin_bswap64(cursor_u64(&contents));
}

/* libdw expands sections itself, so a bomb must be gone before that sees it. */
static bool empty_section(Elf_Scn *section, GElf_Shdr *header)
{
	header->sh_type = SHT_NOBITS;
	header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	header->sh_size = 0;
	return gelf_update_shdr(section, header);
}

static bool read_headers(struct image *image)
{
	const char *bytes;
	GElf_Phdr segment;
	GElf_Shdr header;
	size_t size = 0;

	if (!image->elf || elf_kind(image->elf) != ELF_K_ELF ||
	    !gelf_getehdr(image->elf, &image->header))
		return false;
	bytes = elf_rawfile(image->elf, &size);
	image->bytes = cursor_over(bytes, size);
	image->damaged = bytes_at(image, image->header.e_shoff,
				  (uint64_t)image->header.e_shnum * image->header.e_shentsize, 0)
				 .bytes.overrun;
	/* A debug file's segments are the original's, and do not match its own offsets. */
	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));) {
		struct cursor contents = bytes_at(image, header.sh_offset, header.sh_size, 0).bytes;

		image->damaged |= header.sh_type != SHT_NOBITS && contents.overrun;
		if (claimed_size(image, section, &header, contents) >
		    expansion_limit(contents.size)) {
			image->damaged = true;
			if (!empty_section(section, &header))
				return false;
		}
		if (header.sh_type == SHT_NOTE)
			notes_build_id(contents, header.sh_addralign == 8 ? 8 : 4, image->build_id);
	}
	for (size_t i = 0; segment_at(image, i, &segment); i++) {
		if (segment.p_type == PT_NOTE)
			notes_build_id(bytes_at(image, segment.p_offset, segment.p_filesz, 0).bytes,
				       segment.p_align == 8 ? 8 : 4, image->build_id);
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    image->code.len < MAX_CODE_SEGMENTS &&
		    !vec_push(&image->code, (struct segment){ segment.p_vaddr, segment.p_offset,
							      segment.p_filesz }))
			return false;
	}
	return true;
}

bool image_open(struct image *image, int fd)
{
	*image = (struct image){ .fd = fd };
	if (fd < 0 || elf_version(EV_CURRENT) == EV_NONE)
		return false;
	image->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (!image->elf)
		close_fd(&image->fd);
	return read_headers(image);
}

bool image_open_memory(struct image *image, char *bytes, size_t size)
{
	*image = (struct image){ .fd = -1, .elf = elf_memory(bytes, size) };
	return read_headers(image);
}

void image_close(struct image *image)
{
	if (image->elf) {
		elf_end(image->elf);
		close_fd(&image->fd);
	}
	vec_each(block, &image->blocks)
		free(*block);
	vec_free(&image->blocks);
	vec_free(&image->code);
	*image = (struct image){ 0 };
}

Elf_Scn *image_next_section(const struct image *image, Elf_Scn *section, GElf_Shdr *header)
{
	do
		section = elf_nextscn(image->elf, section);
	while (section && !gelf_getshdr(section, header));
	return section;
}

const char *image_section_name(const struct image *image, const GElf_Shdr *header)
{
	const char *name = NULL;
	size_t names;

	if (!elf_getshdrstrndx(image->elf, &names))
		name = elf_strptr(image->elf, names, header->sh_name);
	return name ? name : "";
}

static bool expand(uint32_t type, struct cursor packed, char *plain, size_t size)
{
	const void *from = packed.data + packed.pos;
	struct libdeflate_decompressor *zlib;
	bool whole;

	if (type == COMPRESS_ZSTD)
		return ZSTD_decompress(plain, size, from, cursor_left(&packed)) == size;
	zlib = type == ELFCOMPRESS_ZLIB ? libdeflate_alloc_decompressor() : NULL;
	whole = zlib &&
		!libdeflate_zlib_decompress(zlib, from, cursor_left(&packed), plain, size, NULL);
	libdeflate_free_decompressor(zlib);
	return whole;
}

bool section_replace(Elf_Scn *section, struct cursor bytes)
{
	/* Which of the two libdw asks for depends on its version. */
	Elf_Data *forms[] = { elf_getdata(section, NULL), elf_rawdata(section, NULL) };

	for (size_t i = 0; i < COUNT_OF(forms); i++) {
		if (!forms[i])
			return false;
		forms[i]->d_buf = (void *)bytes.data;
		forms[i]->d_size = bytes.size;
		forms[i]->d_type = ELF_T_BYTE;
	}
	return true;
}

/*
 * libelf knows zstd only from 0.189, and its zlib takes three times as long. The result takes the
 * section's place, for libdw to find.
 */
static bool replace_packed(struct image *image, Elf_Scn *section, GElf_Shdr *header, uint32_t type,
			   size_t size)
{
	Elf_Data *data = elf_getdata(section, NULL);
	autofree char *plain = malloc(size + 1);
	struct cursor packed;

	if (!data || !plain)
		return false;
	packed = cursor_over(data->d_buf, data->d_size);
	cursor_bytes(&packed, gelf_fsize(image->elf, ELF_T_CHDR, 1, EV_CURRENT));
	header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	header->sh_size = size;
	if (!expand(type, packed, plain, size) || !vec_reserve(&image->blocks, 1) ||
	    !gelf_update_shdr(section, header))
		return false;
	image->blocks.at[image->blocks.len++] = plain;
	return section_replace(section, cursor_over(take(&plain), size));
}

static bool inflate(struct image *image, Elf_Scn *section, GElf_Shdr *header)
{
	GElf_Chdr packed;

	if (!(header->sh_flags & SHF_COMPRESSED)) {
		/* This fails, harmlessly, when it has been done before. */
		if (starts_with(image_section_name(image, header), ".zdebug_"))
			elf_compress_gnu(section, 0, 0);
		return true;
	}
	if (!gelf_getchdr(section, &packed))
		return false;
	/* Only libelf's own way gives symbols and notes their type. */
	if (packed.ch_type == COMPRESS_ZSTD || header->sh_type == SHT_PROGBITS)
		return replace_packed(image, section, header, packed.ch_type, packed.ch_size);
	return elf_compress(section, 0, 0) >= 0;
}

struct section image_contents(struct image *image, Elf_Scn *section)
{
	Elf_Data *data = NULL;
	GElf_Shdr header;

	if (section && gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
	    inflate(image, section, &header))
		data = elf_getdata(section, NULL);
	if (!data)
		return (struct section){ cursor_over(NULL, 0), 0 };
	return (struct section){ cursor_over(data->d_buf, data->d_size), header.sh_addr };
}

bool section_is_named(const struct image *image, const GElf_Shdr *header, const char *name)
{
	const char *found = image_section_name(image, header);

	return header->sh_type != SHT_NOBITS &&
	       (!strcmp(found, name) ||
		(starts_with(found, ".zdebug_") && !strcmp(found + 2, name + 1)));
}

static Elf_Scn *find_section(const struct image *image, const char *name)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));)
		if (section_is_named(image, &header, name))
			return section;
	return NULL;
}

struct section image_section(struct image *image, const char *name)
{
	return image_contents(image, find_section(image, name));
}

struct section image_segment(const struct image *image, uint32_t type)
{
	GElf_Phdr segment;

	for (size_t i = 0; segment_at(image, i, &segment); i++)
		if (segment.p_type == type)
			return bytes_at(image, segment.p_offset, segment.p_filesz, segment.p_vaddr);
	return bytes_at(image, 0, 0, 0);
}

struct section image_loaded_at(const struct image *image, uint64_t address)
{
	GElf_Phdr segment;

	for (size_t i = 0; segment_at(image, i, &segment); i++) {
		uint64_t into = address - segment.p_vaddr;

		if (segment.p_type == PT_LOAD && into < segment.p_filesz)
			return bytes_at(image, segment.p_offset + into, segment.p_filesz - into,
					address);
	}
	return bytes_at(image, 0, 0, 0);
}

uint64_t image_offset(const struct image *image, uint64_t address)
{
	struct cursor loaded = image_loaded_at(image, address).bytes;

	return loaded.size ? loaded.data - image->bytes.data : 0;
}

/* Section headers are optional in a program; what the C++ runtime reads is not. */
struct section image_eh_frame(struct image *image)
{
	struct section section = image_section(image, ".eh_frame");
	uint64_t address = cfi_locate(image_segment(image, PT_GNU_EH_FRAME));

	return section.bytes.size || !address ? section : image_loaded_at(image, address);
}

static int compare_sections(const void *a, const void *b)
{
	return COMPARE(((const struct section *)a)->address, ((const struct section *)b)->address);
}

bool image_code(const struct image *image, section_vec *code)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header));)
		if (header.sh_type == SHT_PROGBITS && (header.sh_flags & SHF_EXECINSTR) &&
		    !vec_push(code,
			      bytes_at(image, header.sh_offset, header.sh_size, header.sh_addr)))
			return false;
	if (!code->len) {
		vec_each(segment, &image->code)
			if (!vec_push(code, bytes_at(image, segment->offset, segment->size,
						     segment->address)))
				return false;
	}
	vec_sort(code, compare_sections);
	return true;
}

bool image_has_dwarf(const struct image *image)
{
	return image->elf && find_section(image, ".debug_info");
}

uint64_t image_dwarf_size(const struct image *image)
{
	Elf_Scn *section = find_section(image, ".debug_info");
	GElf_Shdr header;

	if (!section || !gelf_getshdr(section, &header))
		return 0;
	return MAX(header.sh_size,
		   claimed_size(image, section, &header,
				bytes_at(image, header.sh_offset, header.sh_size, 0).bytes));
}

uint64_t image_fingerprint(const struct image *image)
{
	size_t part = MIN(image->bytes.size, 4 * MIB);
	struct stat status;
	uint64_t seed;

	if (fstat(image->fd, &status))
		return 0;
	seed = timespec_ns(status.st_mtim) ^ (uint64_t)status.st_size << 24;
	if (*image->build_id)
		return XXH3_64bits_withSeed(image->build_id, strlen(image->build_id), seed);
	/* The headers are at the start of a file, and the symbols at its end. */
	seed = XXH3_64bits_withSeed(image->bytes.data, part, seed);
	return XXH3_64bits_withSeed(image->bytes.data + image->bytes.size - part, part, seed);
}
