# A scripted model: one response for each step. `expect` must be found in the tool's real result,
# and its named groups fill in <<name>> later on.
version: 1
steps:
  - tool: skill
    args: {action: read, path: survey}
    expect: '(?s)```bash\s+(?P<command>.*?)```'
  - tool: exec
    args: {command: "<<command>>"}
    expect: '(?s)exit code: 0\n.*stdout:\n(?P<report>.*\S)'
  - say: "I am a scripted model, so whatever the task, I follow the survey skill. It reports:\n<<report>>"
