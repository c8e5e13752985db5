"""Fine-tuning an encoder. The loop itself is `pctl.worker.models.training`."""
