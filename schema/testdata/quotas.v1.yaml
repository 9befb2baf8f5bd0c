service: api
rules:
  - name: each-caller
    limit: 50
    per: caller
    except: [{callers: [big]}, {procedures: [/healthz]}]
  - name: logins
    procedures: [/login]
    match: {method: POST}
    except:
      - match: {address: 10.0.0.0/8}
    per: [address]
    quota: 10/min
  - name: plan
    match: {header.x-plan: [free, "trial*"]}
    per: [header.x-api-key, key.ip]
    quota: 100000/month
    counts: requests
