#include "shard/dataset/element.h"

#include "proto/writer.h"

/* list { type: DT_STRING }, list { shape {} } and list { shape { unknown_rank: true } }. */
#define ONE_STRING TFS_LITERAL("\x0a\x03\x32\x01\x07")
#define ONE_SCALAR TFS_LITERAL("\x0a\x02\x3a\x00")
#define ONE_OF_ANY_SHAPE TFS_LITERAL("\x0a\x04\x3a\x02\x18\x01")

/* dim { size: -1 } */
#define UNKNOWN_DIMENSION TFS_LITERAL("\x12\x0b\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")

struct tfs_element tfs_element_of(const struct tfs_stage *stage)
{
    struct tfs_element element = {0};
    struct tfs_slice rest = stage->declarer->node->attrs;
    for (struct tfs_attr attr; tfs_attr_next(&rest, &attr);) {
        if (tfs_slice_is(attr.name, "output_types") || tfs_slice_is(attr.name, "Toutput_types"))
            element.types = attr.value;
        else if (tfs_slice_is(attr.name, "output_shapes"))
            element.shapes = attr.value;
    }
    if (element.types.len > 0 && element.shapes.len > 0)
        return element;
    bool reads = stage->declarer->op->role == TFS_ROLE_READER;
    return (struct tfs_element){ONE_STRING, reads ? ONE_SCALAR : ONE_OF_ANY_SHAPE};
}

static struct tfs_slice list_of(struct tfs_slice value)
{
    return tfs_wire_find_bytes(value, TFS_ATTR_LIST);
}

static bool next_shape(struct tfs_slice *list, struct tfs_slice *shape)
{
    for (struct tfs_field field; tfs_wire_take(list, &field);) {
        *shape = field.payload;
        if (tfs_field_is(&field, TFS_ATTR_SHAPE, TFS_WIRE_LEN))
            return true;
    }
    return false;
}

int64_t tfs_element_rank(struct tfs_element element)
{
    struct tfs_slice list = list_of(element.shapes), shape;
    return next_shape(&list, &shape) ? tfs_shape_read(shape).rank : -1;
}

int64_t tfs_element_rows(struct tfs_element element)
{
    struct tfs_slice list = list_of(element.shapes), shape;
    return next_shape(&list, &shape) ? tfs_shape_read(shape).rows : -1;
}

bool tfs_element_has_fixed_rows(struct tfs_element element)
{
    for (struct tfs_slice list = list_of(element.shapes), bytes; next_shape(&list, &bytes);) {
        struct tfs_shape shape = tfs_shape_read(bytes);
        if (shape.rank != 0 && shape.rows < 0)
            return false;
    }
    return true;
}

static bool is_handle(uint64_t dtype)
{
    return dtype == TFS_DT_VARIANT || dtype == TFS_DT_RESOURCE;
}

bool tfs_element_can_stack(struct tfs_element element)
{
    for (struct tfs_slice list = list_of(element.shapes), shape; next_shape(&list, &shape);) {
        if (tfs_shape_read(shape).elements < 0)
            return false;
    }
    struct tfs_slice types = list_of(element.types);
    for (struct tfs_field field; tfs_wire_take(&types, &field);) {
        bool handle = is_handle(field.value);
        for (uint64_t packed; !handle && tfs_wire_varint(&field.payload, &packed);)
            handle = is_handle(packed);
        if (handle)
            return false;
    }
    return true;
}

static struct tfs_slice reshape(struct tfs_element element, bool stacked, struct tfs_arena *arena)
{
    struct tfs_buffer value = {.arena = arena};
    size_t list_mark = tfs_write_begin(&value, TFS_ATTR_LIST);
    for (struct tfs_slice list = list_of(element.shapes), shape; next_shape(&list, &shape);) {
        size_t mark = tfs_write_begin(&value, TFS_ATTR_SHAPE);
        if (stacked) {
            tfs_buffer_append(&value, UNKNOWN_DIMENSION);
            tfs_buffer_append(&value, shape);
        } else {
            tfs_shape_write_rows(&value, shape, -1);
        }
        tfs_write_end(&value, mark);
    }
    tfs_write_end(&value, list_mark);
    return tfs_attr_of_buffer(&value);
}

struct tfs_slice tfs_element_any_rows(struct tfs_element element, struct tfs_arena *arena)
{
    return reshape(element, false, arena);
}

struct tfs_slice tfs_element_stacked(struct tfs_element element, struct tfs_arena *arena)
{
    return reshape(element, true, arena);
}
