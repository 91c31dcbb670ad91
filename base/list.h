/* Intrusive circular lists. A head and a link are one type; a head needs tfs_list_init. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct tfs_list {
    struct tfs_list *next;
    struct tfs_list *prev;
};

#define TFS_CONTAINER_OF(pointer, type, member)                                                    \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Declares `link` and visits each one. The body may remove the current link, but no other. */
#define TFS_LIST_FOR_EACH(link, head)                                                              \
    for (struct tfs_list * (link) = (head)->next, *link##_next = (link)->next; (link) != (head);   \
         (link) = link##_next, link##_next = (link)->next)

static inline void tfs_list_init(struct tfs_list *list)
{
    list->next = list->prev = list;
}

static inline bool tfs_list_empty(const struct tfs_list *head)
{
    return head->next == head;
}

/* Puts `link` just before `position`: at the end of the list, if that is the head. */
static inline void tfs_list_append(struct tfs_list *position, struct tfs_list *link)
{
    link->next = position;
    link->prev = position->prev;
    position->prev->next = link;
    position->prev = link;
}

/* Moves all of `from` to the end of `to`. */
static inline void tfs_list_splice(struct tfs_list *to, struct tfs_list *from)
{
    if (tfs_list_empty(from))
        return;
    from->next->prev = to->prev;
    to->prev->next = from->next;
    from->prev->next = to;
    to->prev = from->prev;
    tfs_list_init(from);
}

/* Harmless on a link that is zeroed or already removed. */
static inline void tfs_list_remove(struct tfs_list *link)
{
    if (link->next) {
        link->prev->next = link->next;
        link->next->prev = link->prev;
    }
    tfs_list_init(link);
}

/* Removes and returns the first link; NULL if there is none. */
static inline struct tfs_list *tfs_list_pop(struct tfs_list *head)
{
    struct tfs_list *first = head->next;
    if (first == head)
        return NULL;
    head->next = first->next;
    first->next->prev = head;
    tfs_list_init(first);
    return first;
}
