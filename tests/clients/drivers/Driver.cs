// Runs the C# client with the protocol in tests/support/client_drivers.py.
using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using Rtgp;

static class Driver
{
    static void Main()
    {
        CultureInfo.DefaultThreadCurrentCulture = CultureInfo.CurrentCulture = new CultureInfo("de-DE");
        var settings = Json.TryParse(Console.ReadLine());
        var options = new RtgpOptions
        {
            RetryTimeout = TimeSpan.FromSeconds((double)settings["retry_timeout_s"]),
            RequestTimeout = TimeSpan.FromSeconds((double)settings["request_timeout_s"]),
            SessionFields = { ["secret"] = (string)settings["secret"] },
        };
        RtgpSession session = null;
        for (Json response = null; ; response = Json.TryParse(Console.ReadLine()))
        {
            try
            {
                session = session ?? RtgpSession.JoinAsync((string)settings["link"], (string)settings["participant"], "data", options)
                    .GetAwaiter().GetResult();
                if (response != null) session.RespondAsync((Dictionary<string, object>)ToNative(response)).GetAwaiter().GetResult();
                if (response != null && (bool)settings["pauses"])
                {
                    Console.WriteLine("{}");
                    continue;
                }
                var trial = (Dictionary<string, object>)ToNative(session.NextTrialAsync().GetAwaiter().GetResult());
                if ((bool)trial["done"] && (bool)trial["show_estimate"]) trial["estimate"] = session.GetEstimateAsync().Result;
                Console.WriteLine(Json.From(trial));
            }
            catch (RtgpException error)
            {
                Console.WriteLine(Json.From(new Dictionary<string, object> { ["error"] = error.Message }));
            }
        }
    }

    // A Json value is encoded as its source text, which would bypass the conversions under test.
    static object ToNative(Json value)
    {
        if (value == null || value.Text != null) return (string)value;
        if (value.Members != null) return value.Members.ToDictionary(member => member.Key, member => ToNative(member.Value));
        if (value.Items != null) return value.Items.Select(ToNative).ToList();
        return char.IsLetter(value.ToString()[0]) ? (object)(bool)value : (double)value;
    }
}
