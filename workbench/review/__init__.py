"""People's labels: queues, tasks, links and packets, and judges measured against them."""
