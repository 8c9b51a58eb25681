"""The second stage: deciding what the merged wheel holds, and where."""
