import java.util.*;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.*;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;

/** Stands in for MSK. It checks a token's action, key, region and expiry, but no signature. */
public class IamTokens implements AuthenticateCallbackHandler {
    public void handle(Callback[] callbacks) {
        for (Callback callback : callbacks)
            if (callback instanceof OAuthBearerValidatorCallback request) validate(request);
    }

    private void validate(OAuthBearerValidatorCallback request) {
        String url = new String(Base64.getUrlDecoder().decode(request.tokenValue()));
        Map<String, String> query = new HashMap<>();
        for (String pair : java.net.URI.create(url).getQuery().split("&"))
            query.put(pair.split("=")[0], pair.split("=")[1]);
        var format = java.time.format.DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX");
        long signed = java.time.Instant.from(format.parse(query.get("X-Amz-Date"))).toEpochMilli();
        long expiry = signed + 1000 * Long.parseLong(query.get("X-Amz-Expires"));
        if (query.get("Action").equals("kafka-cluster:Connect")
                && query.get("X-Amz-Credential").matches("app/\\d+/eu-west-1/kafka-cluster/.*")
                && expiry > System.currentTimeMillis())
            request.token(new BasicOAuthBearerToken(url, Set.of(), expiry, "app", signed));
        else request.error("access_denied", null, null);
    }

    public void configure(Map<String, ?> settings, String name, List<AppConfigurationEntry> jaas) {}

    public void close() {}
}
