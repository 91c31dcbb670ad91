/* Protobuf's JSON mapping, driven by protobuf-c's descriptors.
 *
 * Output uses the .proto field names, prints zero values, and writes 64-bit integers as strings.
 * Input may also use lowerCamelCase, and give any number as a string. Maps, floats, zigzag
 * integers and fixed32 are left out: the API has none. */
#pragma once

#include <jansson.h>

#include "base/rope.h"
#include "proto/message.h"

/* Appends the wire form of a JSON object to `out`. Blank text is the empty message. */
enum tfs_code tfs_json_to_wire(const ProtobufCMessageDescriptor *descriptor, struct tfs_slice text,
                               struct tfs_buffer *out, struct tfs_error *err);

/* Appends one field that is given as text, such as a query parameter. */
enum tfs_code tfs_text_to_wire(const ProtobufCMessageDescriptor *descriptor, struct tfs_slice name,
                               struct tfs_slice value, struct tfs_buffer *out,
                               struct tfs_error *err);

/* Appends the message as one line of JSON. */
void tfs_json_print(const ProtobufCMessage *message, struct tfs_buffer *out);

/* The same for a message in wire form. */
enum tfs_code tfs_wire_to_json(const ProtobufCMessageDescriptor *descriptor, struct tfs_slice bytes,
                               struct tfs_buffer *out, struct tfs_error *err);

/* Appends a printed message with one more field, whose value is a printed message too. Borrows
 * all three. `outer` must have some field. */
void tfs_json_nest(struct tfs_slice outer, const char *name, struct tfs_slice inner,
                   struct tfs_rope *out);

/* A message in wire form as a tree: a new reference, or NULL on any failure. */
json_t *tfs_json_of_wire(const ProtobufCMessageDescriptor *descriptor, struct tfs_slice bytes);
