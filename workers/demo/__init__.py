"""The whole service, against stand-ins for Jira and GitHub."""
