version: 1
steps:
  - tool: exec
    args: {command: uname -sr}
    expect: 'exit code: 0\n.*\nstdout:\n(?P<kernel>.+)'
  - say: This machine runs <<kernel>>.
  - tool: exec
    args: {command: getconf _NPROCESSORS_ONLN}
    expect: 'stdout:\n(?P<count>\d+)'
  - say: It has <<count>> processors.
