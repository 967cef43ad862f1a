"""A Ray cluster on loopback, with a head that runs no tasks and two workers. Run as a script, it prints its address,
kills a worker at the first line of standard input, and stops at the end of it."""

import os
import sys

ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # The second means loopback.

if __name__ == "__main__":
    os.environ |= ENVIRONMENT
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with usage reporting off, this process would query cloud metadata and report that reporting is off.
    Node.start_api_server = lambda *_, **__: None
    small = {"node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20, "include_dashboard": False}
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
    head = {"num_cpus": 0, "no_monitor": True, "_system_config": quick, **small}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        workers = [cluster.add_node(num_cpus=1, **small) for _ in range(2)]
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            workers.pop().kill_all_processes(check_alive=False)
            print("killed", flush=True)
    finally:
        cluster.shutdown()
