version: 1
steps:
  - tool: skill
    args: {action: read, path: wiki-lookup}
    expect: '(?s)```bash\s+(?P<command>.*?)\s*```'
  - tool: exec
    args: {command: "<<command>>"}
    expect: '(?s)exit code: 0\n.*"text": "(?P<text>[^"]+)"'
  - say: "The wiki says: <<text>>"
  - tool: exec
    args: {command: "curl -sS --fail-with-body https://unlisted.test/"}
    expect: '(?s)exit code: [1-9].*?(?P<refusal>[Nn]o rule[^\n]*)'
  - tool: exec
    args: {command: "curl -sS --noproxy '*' https://wiki.local/snippets/durability; echo interfaces: $(cut -s -d: -f1 /proc/net/dev)"}
    expect: '(?s)interfaces: (?P<interfaces>lo\b[^\n]*).*(?P<failure>Could not resolve host[^\n]*)'
  - say: |-
      The proxy refused the unlisted host: <<refusal>>
      There is no way around the proxy: "<<failure>>", and the network interfaces are: <<interfaces>>.
