#include "shard/replica/virtual.h"

#include "base/text.h"

enum tfs_code tfs_virtual_device_parse(struct tfs_slice text, struct tfs_arena *arena,
                                       struct tfs_virtual_device *out, struct tfs_error *err)
{
    if (!tfs_utf8_valid(text))
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "device %s is not valid UTF-8", TFS_QUOTE(text));
    struct tfs_slice rest = text, name = tfs_slice_cut(&rest, '=');
    *out = (struct tfs_virtual_device){tfs_slice_trim(name)};
    if (out->name.len == 0 || name.len == text.len)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "%s does not define a device; write NAME=DEVICE,DEVICE", TFS_QUOTE(text));

    for (size_t capacity = 0; rest.len > 0;) {
        struct tfs_slice member = tfs_slice_trim(tfs_slice_cut(&rest, ','));
        if (member.len == 0)
            continue;
        if (memchr(member.ptr, '=', member.len))
            return tfs_fail(err, TFS_INVALID_ARGUMENT,
                            "member %s of device %s holds '='; define one device at a time",
                            TFS_QUOTE(member), TFS_QUOTE(out->name));
        out->members =
            tfs_arena_grow(arena, out->members, out->member_count, &capacity, sizeof member);
        if (!out->members)
            return tfs_out_of_memory(err);
        out->members[out->member_count++] = member;
    }
    return TFS_OK;
}
