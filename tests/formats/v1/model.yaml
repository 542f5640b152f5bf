version: 1
steps:
  - {tool: exec, args: {command: "mkdir -p repo/empty && cd repo && echo one >> log && chmod 750 log && ln -s log link"}}
  - {tool: memory, args: {action: write, key: colour, value: green, version: 0}}
  - {tool: exec, args: {command: "touch approved && echo two >> link && cat log /skills/notes/SKILL.md"}}
  - {say: "<<result>>"}
