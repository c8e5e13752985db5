"""From what the user asks for to a graph of tasks. A mistake is refused here, before anything is queued."""
