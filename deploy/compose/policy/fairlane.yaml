# An example: put in your own limits and tenants. Every replica takes a change without a restart.
version: 1
pools:
  gpt-4o:
    provider: openai
    models: [gpt-4o]
    limits: {requests: 5000/min, tokens: 800000/min, slots: 200}
tenants:
  search: {weight: 2}
  support: {weight: 1}
drain: 10min # if you raise it, raise the time that the container has to stop by as much
