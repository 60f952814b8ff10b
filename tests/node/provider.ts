// A certified OpenID provider on loopback. Its login page asks only for an account's name.
import { generateKeyPairSync } from "node:crypto";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";

import Provider from "oidc-provider";

const ROLES: Record<string, string[]> = {
  "on-call": ["sluice:owner", "sluice:values"],
  treasurer: ["sluice:owner:trades", "sluice:reader"],
  visitor: ["another-service:admin"],
};

export function startProvider(issuer: string, sluiceUrl: string): Server {
  const provider = new Provider(issuer, {
    clients: [{ client_id: "sluice-pages", client_secret: "a secret: with spaces & signs", redirect_uris: [`${sluiceUrl}/sign-in/callback`] }],
    pkce: { required: () => true },
    claims: { email: ["email"], roles: ["roles"] },
    // The built-in login page loads a font from the internet.
    features: { devInteractions: { enabled: false } },
    jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
    cookies: { keys: ["only for tests"] },
    findAccount: (_, name) => ({
      accountId: name,
      claims: () => ({ sub: name, email: `${name}@example.org`, roles: ROLES[name] }),
    }),
    renderError: (context, error) => void (context.body = JSON.stringify(error)),
  });

  async function logIn(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { params } = await provider.interactionDetails(request, response);
    const accountId = new URL(request.url ?? "", issuer).searchParams.get("account");
    if (accountId === null) {
      response.setHeader("Content-Type", "text/html").end("<form><label>Account <input name=account></label></form>");
    } else if (accountId in ROLES) {
      const grant = new provider.Grant({ accountId, clientId: String(params.client_id) });
      grant.addOIDCScope(String(params.scope));
      await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
    } else {
      await provider.interactionFinished(request, response, { error: "access_denied", error_description: "no such account" });
    }
  }

  const protocol = provider.callback();
  const server = createServer((request, response) => (request.url?.startsWith("/interaction/") ? logIn : protocol)(request, response));
  return server.listen(Number(new URL(issuer).port), "127.0.0.1");
}
