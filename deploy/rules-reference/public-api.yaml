# Quotas and exceptions, in use. docs/reference/rules.md describes them.
service: public-api
rules:
  # A default for each caller. One has more, one has no limit, and health checks are free.
  - name: each-caller
    limit: 50
    per: caller
    except:
      - callers: [big, monitor]
      - procedures: [/healthz]
  - name: big
    callers: [big]
    limit: 150

  # Ten tries a minute for each address outside the office.
  - name: logins
    procedures: [/login]
    match: {method: POST}
    except:
      - match: {address: 10.0.0.0/8}
    per: [address]
    quota: 10/min

  # Each key on the free plan has a day's requests, whatever they cost.
  - name: free-plan
    match: {header.x-plan: free}
    per: [header.x-api-key]
    quota: 100000/day
    counts: requests

  # A quota on trial, for each caller and tenant in each region.
  - name: exports-trial
    procedures: ["/export/*"]
    per: [caller, query.tenant]
    quota: 5/15m
    scope: regional
    mode: shadow
