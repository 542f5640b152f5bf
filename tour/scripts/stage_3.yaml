version: 1
steps:
  - tool: skill
    args: {action: list}
    expect: '(?P<skill>system-report)'
  - tool: skill
    args: {action: read, path: "<<skill>>"}
    expect: '(?s)```bash\s+(?P<command>.*?)\s*```'
  - tool: exec
    args: {command: "<<command>>"}
    expect: '(?s)exit code: 0\n.*?stdout:\n(?P<report>.*\S)'
  - say: "<<report>>"
  - tool: skill
    args: {action: search, query: look up a topic in the wiki}
    expect: '(?P<found>[a-z]+-[a-z]+)'
  - say: The best match is the skill <<found>>.
