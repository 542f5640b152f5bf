version: 1
steps:
  - tool: exec
    args: {command: "uname -sr >> /workspace/notes.txt && cd /tmp"}
    expect: 'exit code: 0\ncwd: (?P<cwd>/tmp)'
  - say: I wrote the notes, and I am now in <<cwd>>.
  - tool: exec
    args: {command: "pwd && cat /workspace/notes.txt"}
    expect: '(?s)stdout:\n(?P<cwd>/tmp)\n(?P<notes>.*\S)'
  - say: "I am still in <<cwd>>, and the notes say: <<notes>>"
