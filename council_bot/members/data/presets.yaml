# The secrets scanner is an analyzer that runs in every preset, so none lists it.
quick:
  members: [code-reviewer, test-strategist]
  deliberate: false
  timeout: 60
standard:
  members: [code-reviewer, security-auditor, test-strategist, performance-analyst]
  timeout: 180
security:
  members: [security-auditor, code-reviewer, api-reviewer]
  lead: security-auditor
  timeout: 300
performance:
  members: [performance-analyst, code-reviewer, database-reviewer, caching-specialist]
  lead: performance-analyst
  timeout: 300
full:
  members: [code-reviewer, security-auditor, test-strategist, performance-analyst,
            accessibility-reviewer, api-reviewer, docs-reviewer]
  timeout: 600
architecture:
  members: [architecture-reviewer, code-reviewer, structure-reviewer, api-reviewer,
            database-reviewer]
  lead: architecture-reviewer
  protocol: six-thinking-hats
  timeout: 300
pre-merge:
  members: [code-reviewer, security-auditor]
  protocol: rapid-fire
  timeout: 90
compliance:
  members: [security-auditor, code-reviewer, accessibility-reviewer, docs-reviewer,
            dependency-auditor]
  protocol: expert-panel
  timeout: 600
  threshold: 0.9
  scoring: pass-fail
builder:
  members: [architecture-reviewer, security-auditor, database-reviewer, code-reviewer,
            structure-reviewer, ui-reviewer]
  protocol: expert-panel
  timeout: 300
single:
  members: [generalist]
  protocol: rapid-fire
  timeout: 180
