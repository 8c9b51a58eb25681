"""From a package's source to its merged wheel. Start at `flow.build`.

Nothing here knows of the cache. `wheelweld.buildcache` wraps the builders of this package.
"""
