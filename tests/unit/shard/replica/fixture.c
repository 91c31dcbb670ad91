#include "tests/unit/shard/replica/fixture.h"

#include "proto/writer.h"

enum {
    UNKNOWN_FIELD = 99
};

void start_fixture(struct fixture *f, const struct tfs_replica_rules *rules)
{
    *f = (struct fixture){.graph = {.arena = &f->arena},
                          .options = {rules, f->devices, .limits = TFS_DEFAULT_GRAPH_LIMITS}};
}

void define_device(struct fixture *f, const char *text)
{
    assert_ok(tfs_virtual_device_parse(tfs_slice_of(text), &f->arena,
                                       &f->devices[f->options.device_count++], &f->err),
              &f->err);
}

void define_wide_device(struct fixture *f, const char *name, size_t width)
{
    struct tfs_buffer text = {.arena = &f->arena};
    tfs_buffer_printf(&text, "%s=", name);
    for (size_t i = 0; i < width; i++)
        tfs_buffer_printf(&text, "%s%zu,", name, i);
    define_device(f, text.data);
}

static size_t begin_attr(struct tfs_buffer *out, const char *name, size_t *value)
{
    size_t entry = tfs_write_begin(out, TFS_NODE_ATTR);
    tfs_write_bytes(out, TFS_ENTRY_KEY, tfs_slice_of(name));
    *value = tfs_write_begin(out, TFS_ENTRY_VALUE);
    return entry;
}

static void add_number(struct tfs_buffer *out, const char *name, uint32_t field, uint64_t number)
{
    size_t value, entry = begin_attr(out, name, &value);
    tfs_write_varint(out, field, number);
    tfs_write_end(out, value);
    tfs_write_end(out, entry);
}

void add_node(struct fixture *f, struct node node)
{
    struct tfs_buffer *out = &f->graph;
    size_t mark = tfs_write_begin(out, TFS_GRAPH_NODE);
    tfs_write_bytes(out, TFS_NODE_NAME, tfs_slice_of(node.name));
    tfs_write_bytes(out, TFS_NODE_OP, tfs_slice_of(node.op));
    for (struct tfs_slice rest = tfs_slice_of(node.inputs); rest.len > 0;)
        tfs_write_bytes(out, TFS_NODE_INPUT, tfs_slice_cut(&rest, ' '));
    tfs_write_bytes(out, TFS_NODE_DEVICE, tfs_slice_of(node.device));
    tfs_write_varint(out, UNKNOWN_FIELD, 1);
    add_number(out, "T", TFS_ATTR_TYPE, 1);
    if (node.num_replicas)
        add_number(out, "num_replicas", TFS_ATTR_INT, node.num_replicas);
    if (node.colocation) {
        size_t value, entry = begin_attr(out, "_class", &value);
        size_t list = tfs_write_begin(out, TFS_ATTR_LIST);
        tfs_write_bytes(out, TFS_ATTR_STRING, tfs_slice_of(TEXT(f, "loc:@%s", node.colocation)));
        tfs_write_end(out, list);
        tfs_write_end(out, value);
        tfs_write_end(out, entry);
    }
    tfs_write_end(out, mark);
}

/* Random graphs. */

struct output {
    const char *text;
    const char *device; /* Where the tensor lives. */
    bool is_arg;
};

struct generator {
    struct fixture *f;
    uint64_t seed;
    const char *names[64];
    size_t name_count;
    struct output outputs[256];
    size_t output_count;
};

#define PICK(g, ...)                                                                               \
    ((const char *[]){                                                                             \
        __VA_ARGS__})[random_below(&(g)->seed, TFS_COUNT(((const char *[]){__VA_ARGS__})))]

static bool chance(struct generator *g, uint64_t one_in)
{
    return random_below(&g->seed, one_in) == 0;
}

static const char *any_name(struct generator *g)
{
    return g->names[random_below(&g->seed, g->name_count)];
}

/* Often one that a copy or a Pack would want. */
static const char *new_name(struct generator *g)
{
    if (g->name_count == 0 || chance(g, 2))
        return TEXT(g->f, "n%zu", g->name_count);
    const char *name = TEXT(g->f, "%s/%s", any_name(g), PICK(g, "R0", "R1", "R0_1", "Packed"));
    for (size_t i = 0; i < g->name_count; i++) {
        if (strcmp(name, g->names[i]) == 0)
            return TEXT(g->f, "n%zu", g->name_count);
    }
    return name;
}

/* Adds control edges, sometimes colocation, and the node itself. */
static const char *finish_node(struct generator *g, struct node node, struct tfs_buffer *inputs)
{
    while (g->name_count > 0 && chance(g, 3))
        tfs_buffer_printf(inputs, "^%s ", any_name(g));
    node.name = new_name(g);
    node.inputs = inputs->len ? inputs->data : NULL;
    node.colocation = g->name_count > 0 && chance(g, 5) ? any_name(g) : NULL;
    add_node(g->f, node);
    return g->names[g->name_count++] = node.name;
}

static bool is_real(const char *device)
{
    return device[0] == 'd';
}

static void add_composite_node(struct generator *g)
{
    struct node node = {.op = PICK(g, "_Arg", "Op", "Op"),
                        .device = PICK(g, "d0", "d1", "d9", "wide", "narrow", "single")};
    bool is_arg = node.op[0] == '_';
    struct tfs_buffer inputs = {.arena = &g->f->arena};
    for (size_t tries = 0; !is_arg && g->output_count > 0 && tries < 3; tries++) {
        const struct output *source = &g->outputs[random_below(&g->seed, g->output_count)];
        bool everywhere = source->is_arg || is_real(source->device) || source->device[0] == 's';
        bool in_wide = strcmp(source->device, "wide") == 0 && strcmp(node.device, "d9") != 0;
        if (everywhere || in_wide || strcmp(source->device, node.device) == 0)
            tfs_buffer_printf(&inputs, "%s%s ", source->text, PICK(g, "", ":0", ":12"));
    }
    const char *name = finish_node(g, node, &inputs);
    g->outputs[g->output_count++] = (struct output){name, node.device, is_arg};
}

/* Appends some tensor that a reader on `device` may take; false if there is none yet. */
static bool read_from(struct generator *g, struct tfs_slice device, struct tfs_buffer *inputs)
{
    size_t first = random_below(&g->seed, 256);
    for (size_t i = 0; i < g->output_count; i++) {
        const struct output *source = &g->outputs[(first + i) % g->output_count];
        if (is_real(device.ptr) ? is_real(source->device) : tfs_slice_is(device, source->device)) {
            tfs_buffer_printf(inputs, "%s ", source->text);
            return true;
        }
    }
    return false;
}

static void add_parallel_node(struct generator *g)
{
    const struct tfs_virtual_device *on = &g->f->devices[random_below(&g->seed, 3)];
    const char *name = tfs_arena_string(&g->f->arena, on->name);
    struct node node = {.op = PICK(g, "Op", "Op", "Switch", "_EagerConst", "TPUReplicatedInput",
                                   "TPUReplicatedOutput"),
                        .device = name};
    bool packs = strcmp(node.op, "TPUReplicatedInput") == 0, possible = true;
    bool unpacks = strcmp(node.op, "TPUReplicatedOutput") == 0;
    struct tfs_buffer inputs = {.arena = &g->f->arena};
    if (!packs && !unpacks && node.op[0] != '_' && chance(g, 3))
        node.device = "d0";
    for (size_t i = 0; packs && i < on->member_count; i++)
        possible &= read_from(g, on->members[i], &inputs);
    if (!packs)
        possible = read_from(g, tfs_slice_of(node.op[0] == '_' ? "d0" : node.device), &inputs) ||
                   node.op[0] == 'O';
    if (!possible)
        return;

    node.num_replicas = unpacks ? on->member_count : 0;
    name = finish_node(g, node, &inputs);
    if (!unpacks)
        g->outputs[g->output_count++] = (struct output){name, node.device};
    for (size_t i = 0; i < node.num_replicas; i++)
        g->outputs[g->output_count++] = (struct output){
            TEXT(g->f, "%s:%zu", name, i), tfs_arena_string(&g->f->arena, on->members[i])};
}

void start_random_fixture(struct fixture *f, const struct tfs_replica_rules *rules, uint64_t seed)
{
    start_fixture(f, rules);
    define_device(f, "narrow=d1,d0,d1");
    define_device(f, "single=d2");
    define_device(f, rules == &tfs_replicate ? "wide=d0,d1,d2,d3,d4,d5,d6,d7,d8,d10,d11"
                                             : "wide=narrow,d3,single");
    struct generator g = {f, seed};
    for (size_t size = 1 + random_below(&g.seed, 40); g.name_count < size;)
        (rules == &tfs_replicate ? add_composite_node : add_parallel_node)(&g);
}
