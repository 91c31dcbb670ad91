#include "sidecar/system/network.h"
#include "sidecar/system/socket.h"
#include "tests/unit/support/unit.h"

static bool contains(const char *network_text, const char *peer_text)
{
    struct tfs_network network;
    struct sockaddr_storage peer;
    struct tfs_error err;
    assert_ok(tfs_network_parse(tfs_slice_of(network_text), &network, &err), &err);
    assert_ok(tfs_socket_resolve(peer_text, &peer, &err), &err);
    return tfs_network_contains(&network, (struct sockaddr *)&peer);
}

static void a_prefix_is_matched_to_the_bit(void **state)
{
    (void)state;
    assert_true(contains("127.0.0.0/9", "127.127.255.255:1"));
    assert_false(contains("127.0.0.0/9", "127.128.0.0:1"));
    assert_true(contains("127.0.0.2", "[::ffff:127.0.0.2]:1"));
    assert_false(contains("127.0.0.2", "127.0.0.3:1"));
    assert_true(contains("::/127", "[::1]:1"));
    assert_false(contains("0.0.0.0/0", "[::1]:1"));
}

static void malformed_networks_and_endpoints_are_refused(void **state)
{
    (void)state;
    const char *const networks[] = {"", "127.0.0.0/", "127.0.0.0/33", "127.0.0/8", "localhost"};
    const char *const endpoints[] = {"", "7070", "host:", "host:65536", "::1:80", "http://host:80"};
    struct tfs_error err;
    for (size_t i = 0; i < TFS_COUNT(networks); i++)
        assert_int_equal(
            tfs_network_parse(tfs_slice_of(networks[i]), &(struct tfs_network){0}, &err),
            TFS_INVALID_ARGUMENT);
    for (size_t i = 0; i < TFS_COUNT(endpoints); i++)
        assert_int_equal(
            tfs_endpoint_parse(tfs_slice_of(endpoints[i]), &(struct tfs_endpoint){0}, &err),
            TFS_INVALID_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefix_is_matched_to_the_bit),
        cmocka_unit_test(malformed_networks_and_endpoints_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
