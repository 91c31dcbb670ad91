#include "sidecar/config/syntax.h"

static struct tfs_slice raw_line(struct tfs_slice text, uint32_t number)
{
    while (number-- > 1)
        tfs_slice_cut(&text, '\n');
    return tfs_slice_cut(&text, '\n');
}

struct tfs_slice tfs_yaml_line(struct tfs_slice text, uint32_t number)
{
    return tfs_slice_trim(raw_line(text, number));
}

/* libyaml decodes ahead of its marks, so an encoding error has only an offset. */
static struct tfs_position position_of_offset(struct tfs_slice text, size_t offset)
{
    struct tfs_position position = {1, 1};
    for (size_t i = 0; i < offset && i < text.len; i++) {
        position.column++;
        if (text.ptr[i] == '\n')
            position = (struct tfs_position){position.line + 1, 1};
    }
    return position;
}

static bool holds(struct tfs_slice line, const char *part)
{
    return memmem(line.ptr, line.len, part, strlen(part)) != NULL;
}

static const char *likely_fix(struct tfs_slice line)
{
    if (holds(line, TFS_NO_BREAK_SPACE))
        return "the line holds a no-break space (U+00A0); type a plain space in its place";
    if (holds(line, "```"))
        return "remove the Markdown fence around the config";
    if (holds(line, "\t"))
        return "indent with spaces, not tabs";
    if (holds(line, "]:") || holds(line, "[::") || holds(line, " %") || holds(line, "${"))
        return "quote this address or value";
    if (holds(line, "{") && holds(line, "["))
        return "inside braces, quote a value that holds '[' or '{'";
    return "check the indentation, and that each quote and bracket is closed";
}

struct tfs_position tfs_yaml_explain(const yaml_parser_t *parser, struct tfs_slice text,
                                     struct tfs_error *err)
{
    if (parser->error == YAML_MEMORY_ERROR) {
        (void)tfs_out_of_memory(err);
        return (struct tfs_position){0};
    }
    if (parser->error == YAML_READER_ERROR) {
        tfs_error_set(err, TFS_INVALID_ARGUMENT, "%s; save the file as UTF-8 text",
                      parser->problem);
        return position_of_offset(text, parser->problem_offset);
    }

    /* A key with no colon or an open quote is noticed only further on, so point at its start. */
    struct tfs_position position = tfs_position_of_mark(parser->problem_mark);
    if (parser->context &&
        (strstr(parser->context, "simple key") || tfs_yaml_line(text, position.line).len == 0))
        position = tfs_position_of_mark(parser->context_mark);
    struct tfs_slice line = raw_line(text, position.line);
    tfs_error_set(err, TFS_INVALID_ARGUMENT, "invalid YAML (%s) in %s; %s", parser->problem,
                  TFS_QUOTE(tfs_slice_trim(line)), likely_fix(line));
    return position;
}
