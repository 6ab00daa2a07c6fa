/* HotSpot, the JVM of OpenJDK: how it is recognised, and where a running one has what. */
#include <stdio.h>
#include <time.h>

#include "runtime/hotspot/counters.h"
#include "runtime/hotspot/names.h"
#include "runtime/hotspot/step.h"
#include "runtime/hotspot/vm_structs.h"
#include "runtime/stepper.h"

#define OLDEST_MAJOR 8
#define NEWEST_MAJOR 25
#define VIRTUAL_THREADS_MAJOR 21
#define MAX_STEPS 16384
#define YOUNG_SECONDS 60
#define VERSION_PREFIX " JRE ("

/* The tables say nothing of virtual threads, but most builds keep these symbols. */
enum variable {
	BARRIER,
	ENTRY_RETURN,
	TAIL,
	CHUNK_PARENT,
	CHUNK_SP,
	CHUNK_BOTTOM,
	CHUNK_PC,
	CHUNK_STACK,
	COMPRESSED_OOPS,
	ZGC,
	ZGC_GENERATIONAL,
	VARIABLES,
};

static const char *const variable_symbols[VARIABLES] = {
	[BARRIER] = "_ZN12StubRoutines19_cont_returnBarrierE",
	[ENTRY_RETURN] = "_ZN17ContinuationEntry10_return_pcE",
	[TAIL] = "_ZN28jdk_internal_vm_Continuation12_tail_offsetE",
	[CHUNK_PARENT] = "_ZN26jdk_internal_vm_StackChunk14_parent_offsetE",
	[CHUNK_SP] = "_ZN26jdk_internal_vm_StackChunk10_sp_offsetE",
	[CHUNK_BOTTOM] = "_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE",
	[CHUNK_PC] = "_ZN26jdk_internal_vm_StackChunk10_pc_offsetE",
	[CHUNK_STACK] = "_ZN23InstanceStackChunkKlass16_offset_of_stackE",
	[COMPRESSED_OOPS] = "UseCompressedOops",
	[ZGC] = "UseZGC",
	[ZGC_GENERATIONAL] = "ZGenerational",
};

/* What a runtime_info has for its layout until the process is attached. */
struct exported {
	uint64_t members, types;
	uint64_t variables[VARIABLES]; /* or 0 */
} __attribute__((may_alias));

static unsigned long major_of(const char *version)
{
	return strtoul(starts_with(version, "1.") ? version + 2 : version, NULL, 10);
}

static bool recognise(const struct runtime_binary *binary, struct runtime_info *info)
{
	struct exported *exported = (void *)info->layout;
	struct file_range members, types, found;
	struct cursor text;
	const char *version;

	if (!binary->symbol(binary, "gHotSpotVMStructs", &members) ||
	    !binary->symbol(binary, "gHotSpotVMTypes", &types))
		return false;
	*exported = (struct exported){ .members = members.start, .types = types.start };
	/* "OpenJDK 64-Bit Server VM (17.0.9+9) for linux-amd64 JRE (17.0.9+9), built on" */
	text = binary->text_after(binary, VERSION_PREFIX);
	version = cursor_string(&text);
	/* In Java 8 a vendor's own version may come first. */
	version = strstr(version, "(1.8.") ? strstr(version, "(1.8.") + 1 : version;
	snprintf(info->version, sizeof(info->version), "%.*s", (int)strspn(version, "0123456789._"),
		 version);
	info->walkable = major_of(version) >= OLDEST_MAJOR && major_of(version) <= NEWEST_MAJOR;
	for (size_t i = 0; major_of(version) >= VIRTUAL_THREADS_MAJOR && i < VARIABLES; i++)
		exported->variables[i] =
			binary->symbol(binary, variable_symbols[i], &found) ? found.start : 0;
	return true;
}

#define NEED(names) vm_structs_need(structs, names)

static struct blob_address either(struct vm_structs *structs, const char *addresses,
				  const char *offsets, uint8_t bytes, bool from_code)
{
	if (vm_structs_have(structs, addresses))
		return (struct blob_address){ NEED(addresses), 8, false };
	return (struct blob_address){ NEED(offsets), bytes, from_code };
}

static void find_offsets(struct vm_structs *structs, struct hotspot_layout *layout)
{
	layout->block_bytes = NEED("HeapBlock");
	layout->block_used = NEED("HeapBlock::Header::_used");
	layout->blob_code =
		either(structs, "CodeBlob::_code_begin", "CodeBlob::_code_offset", 4, false);
	layout->nmethod_entry = either(structs, "nmethod::_verified_entry_point",
				       "nmethod::_verified_entry_offset", 2, true);
	layout->nmethod_deopt =
		either(structs, "CompiledMethod::_deopt_handler_begin",
		       "nmethod::_deopt_handler_offset nmethod::_deoptimize_offset", 4, false);
	layout->nmethod_deopt_handle = either(
		structs, "CompiledMethod::_deopt_mh_handler_begin",
		"nmethod::_deopt_mh_handler_offset nmethod::_deoptimize_mh_offset", 4, false);
	layout->blob_size = NEED("CodeBlob::_size");
	layout->blob_header_size = NEED("CodeBlob::_header_size");
	layout->blob_name = NEED("CodeBlob::_name");
	layout->blob_frame_size = NEED("CodeBlob::_frame_size");
	layout->blob_frame_complete = NEED("CodeBlob::_frame_complete_offset");
	layout->nmethod_size = NEED("nmethod");
	layout->nmethod_method = NEED("nmethod::_method CompiledMethod::_method");
	layout->nmethod_id = NEED("nmethod::_compile_id");
	layout->nmethod_original_pc = NEED("nmethod::_orig_pc_offset");
	layout->nmethod_stubs = NEED("nmethod::_stub_offset");
	layout->method_const = NEED("Method::_constMethod");
	layout->const_size = NEED("ConstMethod");
	layout->const_pool = NEED("ConstMethod::_constants");
	layout->const_code_size = NEED("ConstMethod::_code_size");
	layout->const_name = NEED("ConstMethod::_name_index");
	layout->const_signature = NEED("ConstMethod::_signature_index");
	layout->pool_size = NEED("ConstantPool");
	layout->pool_holder = NEED("ConstantPool::_pool_holder");
	layout->klass_name = NEED("Klass::_name");
	layout->symbol_count =
		NEED("Symbol::_refcount Symbol::_hash_and_refcount Symbol::_length_and_refcount");
}

static void find_debug_information(struct vm_structs *structs, struct naming_layout *naming)
{
	bool apart = vm_structs_have(structs, "nmethod::_immutable_data");
	uint16_t base = apart ? NEED("nmethod::_immutable_data") : 0;
	struct blob_address scopes = either(structs, "CompiledMethod::_scopes_data_begin",
					    "nmethod::_scopes_data_offset", 4, false);

	naming->scopes = (struct nmethod_part){ base, scopes.at, scopes.bytes, false };
	naming->pcs = (struct nmethod_part){ base, NEED("nmethod::_scopes_pcs_offset"), 4, false };
	naming->pcs_end = (struct nmethod_part){
		base, apart ? scopes.at : NEED("nmethod::_dependencies_offset"), 4, false
	};
	if (vm_structs_have(structs, "CodeBlob::_mutable_data"))
		naming->metadata =
			(struct nmethod_part){ NEED("CodeBlob::_mutable_data"),
					       NEED("CodeBlob::_relocation_size"), 4, false };
	else
		naming->metadata =
			(struct nmethod_part){ apart ? NEED("CodeBlob::_data_offset") : 0,
					       NEED("nmethod::_metadata_offset"), apart ? 2 : 4,
					       true };
}

static void find_naming(struct vm_structs *structs, struct naming_layout *naming)
{
	find_debug_information(structs, naming);
	naming->const_flags = NEED("ConstMethod::_flags ConstMethod::_flags._flags");
	naming->const_total_size = NEED("ConstMethod::_constMethod_size");
	naming->source_in_pool = vm_structs_have(structs, "ConstantPool::_source_file_name_index");
	naming->source_name = NEED(
		"ConstantPool::_source_file_name_index InstanceKlass::_source_file_name_index");
	/* Where the two share a word, the length is its upper half. */
	naming->symbol_length = vm_structs_have(structs, "Symbol::_length") ?
					NEED("Symbol::_length") :
					NEED("Symbol::_length_and_refcount") + 2;
	naming->symbol_body = NEED("Symbol::_body");
}

struct heap {
	uint64_t start, end, segment_map;
};

static size_t read_heaps(struct vm_structs *structs, int memory, struct hotspot_layout *layout,
			 struct heap heaps[HOTSPOT_HEAPS])
{
	uint64_t list = NEED("CodeCache::_heaps CodeCache::_heap"), count = 1;
	uint64_t last = NEED("CodeHeap::_log2_segment_size"); /* that the tables describe */

	layout->counter_bytes = MIN(NEED("CodeHeap") - last, MAX_COUNTER_BYTES);
	if (vm_structs_have(structs, "CodeCache::_heaps")) {
		list = memory_u64(memory, list);
		count = memory_uint(
			memory, list + NEED("GrowableArrayBase::_len GenericGrowableArray::_len"),
			4);
		list = memory_u64(memory, list + NEED("GrowableArray<int>::_data"));
	}
	for (size_t i = 0; i < count && i < HOTSPOT_HEAPS; i++) {
		uint64_t heap = memory_u64(memory, list + 8 * i);
		uint64_t space = heap + NEED("CodeHeap::_memory");

		heaps[i] = (struct heap){
			memory_u64(memory, space + NEED("VirtualSpace::_low_boundary")),
			memory_u64(memory, space + NEED("VirtualSpace::_high_boundary")),
			memory_u64(memory, heap + NEED("CodeHeap::_segmap") +
						   NEED("VirtualSpace::_low_boundary"))
		};
		layout->segment_bits = memory_uint(memory, heap + last, 4) % 16;
		layout->heap_counters[i] = heap + last;
	}
	return count <= HOTSPOT_HEAPS ? count : 0;
}

/* False until the JVM has generated its interpreter. */
static bool find_code(struct vm_structs *structs, int memory, struct hotspot_layout *layout)
{
	uint64_t queue = memory_u64(memory, NEED("AbstractInterpreter::_code"));
	uint64_t interpreter = memory_u64(memory, queue + NEED("StubQueue::_stub_buffer"));
	uint64_t limit = memory_uint(memory, queue + NEED("StubQueue::_buffer_limit"), 4);
	uint64_t used = memory_uint(memory, queue + NEED("StubQueue::_queue_end"), 4);
	uint64_t call_stub = memory_u64(memory, NEED("StubRoutines::_call_stub_return_address"));
	struct heap heaps[HOTSPOT_HEAPS];
	size_t count = read_heaps(structs, memory, layout, heaps);

	/* From Java 10 the room that is left over is given back to other code. */
	if (!count || !interpreter || !call_stub || !used || (layout->major >= 10 && used != limit))
		return false;
	sort_by_key(heaps, count, sizeof(*heaps));
	layout->code_cache = heaps->start;
	layout->code_cache_bytes = heaps[count - 1].end - heaps->start;
	for (size_t i = 0; i < HOTSPOT_HEAPS; i++) {
		layout->heaps[i] =
			i < count ? heaps[i].start - heaps->start : layout->code_cache_bytes;
		layout->segment_maps[i] = i < count ? heaps[i].segment_map : 0;
	}
	layout->interpreter = interpreter - heaps->start;
	layout->interpreter_end = layout->interpreter + limit;
	layout->call_stub_return = call_stub - heaps->start;
	return true;
}

/* Shenandoah does not count its concurrent cycles. */
static uint64_t find_collections(struct vm_structs *structs, int memory)
{
	static const char region_size[] = "ShenandoahHeapRegion::RegionSizeBytes";

	if (vm_structs_have(structs, region_size) && memory_u64(memory, NEED(region_size)))
		return 0;
	return memory_u64(memory, NEED("Universe::_collectedHeap")) +
	       NEED("CollectedHeap::_total_collections");
}

static void find_continuations(struct vm_structs *structs, int memory,
			       const struct process_state *state, struct hotspot_layout *layout)
{
	const struct exported *exported = (const void *)state->runtime.layout;
	uint64_t values[VARIABLES];

	for (size_t i = 0; i < VARIABLES; i++) {
		if (!exported->variables[i] && i < ZGC)
			return;
		values[i] = exported->variables[i] ?
				    memory_u64(memory, state->base + exported->variables[i]) :
				    i == ZGC_GENERATIONAL;
	}
	layout->continuation = (struct continuation_layout){
		.entry_return = state->base + exported->variables[ENTRY_RETURN],
		.oop_base = memory_u64(
			memory, NEED("CompressedOops::_base CompressedOops::_narrow_oop._base")),
		.barrier = values[BARRIER] ? values[BARRIER] - layout->code_cache : 0,
		.oop_bytes = (uint8_t)values[COMPRESSED_OOPS] ? 4 : 8,
		.oop_shift =
			memory_uint(
				memory,
				NEED("CompressedOops::_shift CompressedOops::_narrow_oop._shift"),
				4) %
			32,
		.coloured = (uint8_t)values[ZGC] && (uint8_t)values[ZGC_GENERATIONAL],
		.tail = values[TAIL],
		.chunk_parent = values[CHUNK_PARENT],
		.chunk_sp = values[CHUNK_SP],
		.chunk_bottom = values[CHUNK_BOTTOM],
		.chunk_pc = values[CHUNK_PC],
		.chunk_stack = values[CHUNK_STACK],
	};
}

/* All that a young JVM has unloaded may have gone while its first walks waited for this. */
static void find_unloading(struct vm_structs *structs, int memory, struct naming_layout *naming)
{
	static const char counters[] = "PerfMemory::_prologue";
	uint64_t prologue =
		vm_structs_have(structs, counters) ? memory_u64(memory, NEED(counters)) : 0;
	uint64_t begun =
		memory_u64(memory, jvm_counter(memory, prologue, "sun.rt.createVmBeginTime"));
	uint64_t now = clock_ns(CLOCK_REALTIME) / SECOND;

	naming->unloaded = jvm_counter(memory, prologue, "java.cls.unloadedClasses");
	naming->unloaded_before = begun && now > begun / 1000 + YOUNG_SECONDS ?
					  memory_u64(memory, naming->unloaded) :
					  0;
}

static bool attach(struct process_state *state, int memory)
{
	const struct exported *exported = (const void *)state->runtime.layout;
	struct hotspot_layout layout = { .major = major_of(state->runtime.version) };
	scoped(vm_structs_free) struct vm_structs structs;
	bool ready;

	if (!vm_structs_read(&structs, memory, state->base + exported->members,
			     state->base + exported->types))
		return false;
	find_offsets(&structs, &layout);
	find_naming(&structs, (struct naming_layout *)state->kept);
	find_unloading(&structs, memory, (struct naming_layout *)state->kept);
	ready = find_code(&structs, memory, &layout);
	layout.collections = find_collections(&structs, memory);
	find_continuations(&structs, memory, state, &layout);
	state->unknown = structs.missing != NULL;
	if (state->unknown)
		snprintf(state->why, sizeof(state->why), "its JVM does not describe %.*s",
			 (int)strcspn(structs.missing, " "), structs.missing);
	else if (ready)
		memcpy(state->runtime.layout, &layout, sizeof(layout));
	return ready && !state->unknown;
}

#define JAVA_STEP_ROW(NUMBER, function) [NUMBER] = (function),

static enum stop step(struct stepper *stepper, const struct process_state *process)
{
	static enum java_step (*const steps[])(struct jvm) = { JAVA_STEPS(JAVA_STEP_ROW) };
	struct java_walk state = { 0 };
	const struct jvm jvm = { &stepper->walk, (const void *)process->runtime.layout, &state };
	const struct naming_layout *naming = (const void *)process->kept;
	enum java_step next = java_begin(jvm);

	for (int taken = 0; next != JAVA_END && taken < MAX_STEPS; taken++) {
		if (stepper->walk.stack.depth >= MAX_USER_FRAMES)
			break;
		next = steps[next](jvm);
	}
	/* Another class may by now have the very addresses that the copy of the stack has. */
	if (memory_u64(stepper->memory, naming->unloaded) != naming->unloaded_before) {
		stepper->walk.stack.depth = 0;
		return STOP_NO_TABLE;
	}
	return next == JAVA_END ? state.stop : STOP_DEPTH;
}

const struct runtime hotspot_runtime = {
	.name = "Java",
	.versions = "Java 8 to 25",
	.recognise = recognise,
	.attach = attach,
	.name_code = hotspot_name_code,
	.step = step,
};
