# Stands in for a model. It knows the one edit that the demo's repository needs, and reads all else from real results.
version: 1
steps:
  - tool: skill
    args: {action: read, path: fix-ci}
    expect: 'Run the tests with `(?P<tests>[^`]+)`'
  - tool: exec
    args: {command: "git clone https://git.local/acme/app.git && cd app"}
    expect: 'exit code: 0'
  - tool: exec
    args: {command: "<<tests>>"}
    expect: '(?s)FAIL: (?P<test>\w+).*AssertionError: (?P<failure>[^\n]+)'
    otherwise: "I could not reproduce a failure, so I changed nothing.\n<<result>>"
  - tool: exec
    args: {command: "cat durations.py"}
    expect: '"h": 360\b'
  - tool: exec
    args: {command: "sed -i 's/\"h\": 360/\"h\": 3600/' durations.py && <<tests>>"}
    expect: '(?s)exit code: 0.*(?P<ran>Ran \d+ tests)'
  - tool: exec
    args: {command: "git switch -qc fix/hours && git commit -qam 'Count 3600 seconds in an hour' && git rev-parse HEAD"}
    expect: 'stdout:\n(?P<commit>[0-9a-f]{40})'
  - tool: exec
    args: {command: "git push origin fix/hours"}
    expect: 'exit code: 0|outcome is unknown'
    otherwise: "The fix is committed in my workspace, but was not pushed. <<result>>"
  - tool: exec
    args: {command: "git ls-remote origin fix/hours | grep <<commit>>"}
    expect: 'exit code: 0'
    otherwise: "The push did not arrive, so I opened no pull request."
  - tool: exec_service
    args:
      service_name: open_pull_request
      args:
        branch: fix/hours
        title: Count 3600 seconds in an hour
        body: "`<<test>>` failed with `<<failure>>`, because an hour was 360 seconds. <<ran>> after the fix, and all pass."
    expect: '"url": ?"(?P<url>[^"]+)"'
  - say: "<<test>> is fixed. The pull request is <<url>>"
