# A WeChat assistant that runs jobs, hands reviews to a sub-agent, reflects when the chat is quiet,
# and records every model call.
data_dir: data
prompt_dir: prompts
language: zh
timezone: Asia/Shanghai

provider: deepseek # reads DEEPSEEK_API_KEY
model: deepseek-flash

adapters:
  wechat: {} # accounts come from `cardloop login wechat`

trajectory_dump: true
trajectory_dir: data/trajectories

agents:
  main:
    system_prompt: {files: [assistant.md]}
    meditation: {interval: 30m, min_gap: 2h, prompt_file: reflect.md}
    tools:
      - "*" # every built-in tool
      - agent: recall
      - agent: reviewer
        description: 细读日志、报告或草稿，找出问题。用 event_keys 指明要读的消息或任务结果。
        event_params: [event_keys]
        extra_params:
          - {name: focus, enum: [errors, facts, wording], description: 重点检查什么}

  reviewer:
    system_prompt: {files: [reviewer.md]}
    tools: [read_file, read_tail, grep]
