"""The pages, the health check, the metrics and the webhooks."""
