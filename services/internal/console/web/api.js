// The token lives as long as the tab, and travels in a header that no other site can set.
export const token = {
  get: () => sessionStorage.getItem("token") ?? "",
  set: (value) => sessionStorage.setItem("token", value),
};

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function call(path, options, patience) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(`api/${path}`, { ...options, headers, signal: AbortSignal.timeout(patience) });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response.json();
}

export const get = (path, params = {}, patience = 10_000) => call(`${path}?${new URLSearchParams(params)}`, {}, patience);
export const post = (path, body) => call(path, { method: "POST", body: JSON.stringify(body) }, 15_000);
