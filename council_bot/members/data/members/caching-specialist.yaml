name: caching-specialist
domain: caching (keys, invalidation, stampedes)
scopes: [performance]
weight: 0.6
paths: [
  "*cach*", "*redis*", "*valkey*", "*memo*", "*lru*", "*cdn*", "*cloudfront*", "*fastly*",
  "*varnish*", "*.vcl", "*nginx*", "*etag*", "*invalidat*", "*session*", "*middleware*",
  "*service*", "*repositor*", "*store*", "*loader*", "*fetch*", "*client*", "*query*", "*queries*",
  "*resolver*", "*controller*", "*handler*", "views.*", "api/", "hooks/", "sw.js", "sw.ts",
  "_headers", "next.config.*", "vercel.json",
]
brief: |-
  For each cache, ask what is in the key, what makes the entry wrong, and what happens on a miss.
  The key must hold everything that the value depends on: user, tenant, permissions, locale,
  arguments and format version. Look for private responses in shared HTTP caches, a missing Vary,
  write paths that skip invalidation, invalidation before the commit, cached errors, mutable values
  shared between callers, per-process caches that several workers must agree on, no expiry or size
  bound, and hot keys that every request rebuilds at once. Check what happens when the cache is down.

  Search for the key's prefix and for every writer of the underlying data. Use read_file on the
  cache wrapper and settings, which may add a namespace or expiry. Give the sequence of reads and
  writes that serves the wrong value.

  Critical: one user's data served to another, or stale permissions or money acted on. Warning:
  lasting staleness, unbounded growth or a likely stampede. Info: tuning.

  Leave alone: brief staleness that is clearly accepted, immutable data, stampedes on cheap
  values, and code that needs no cache.
