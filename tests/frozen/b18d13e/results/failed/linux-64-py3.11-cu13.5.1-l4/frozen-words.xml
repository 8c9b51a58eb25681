<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="linux-64-py3.11-cu13.5.1-l4" errors="0" failures="1" skipped="0" tests="1" time="0.054" timestamp="2026-12-31T07:50:10.622790+00:00" hostname="host"><testcase classname="checks.test_words" name="test_everything_is_of_the_major_of_the_bindings" time="0.001"><failure message="AssertionError: assert 13 == 14&#10; +  where 13 = &lt;module 'words.built' from '@SCRATCH@/env/lib/python3.11/site-packages/words/built.cu13.py'&gt;.MAJOR&#10; +    where &lt;module 'words.built' from '@SCRATCH@/env/lib/python3.11/site-packages/words/built.cu13.py'&gt; = words.built&#10; +  and   14 = tables.MAJOR">def test_everything_is_of_the_major_of_the_bindings():
        major = int(cuda.bindings.__version__.partition(".")[0])
&gt;       assert words.built.MAJOR == tables.MAJOR == major
E       AssertionError: assert 13 == 14
E        +  where 13 = &lt;module 'words.built' from '@SCRATCH@/env/lib/python3.11/site-packages/words/built.cu13.py'&gt;.MAJOR
E        +    where &lt;module 'words.built' from '@SCRATCH@/env/lib/python3.11/site-packages/words/built.cu13.py'&gt; = words.built
E        +  and   14 = tables.MAJOR

@TOP@/repository/libraries/words/checks/test_words.py:10: AssertionError</failure></testcase></testsuite></testsuites>