"""From an event in Jira or on a forge to the flow that answers it."""
