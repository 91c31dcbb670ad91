workers_from: {format: slurm, value: "n[1-3]", port: "%port%", tasks_per_node: 2}
limits.workers: 50
