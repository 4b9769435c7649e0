// Size discrimination in Unity: is the larger sphere on the left or on the right?
//
// Put this file and RtgpSession.cs in Assets, and add this component to the camera of a new scene. With `rtgp serve`
// running, paste the link that this prints into the component, and press Play:
//
//     rtgp create examples/unity/experiment.toml
//
// Playing again resumes the session. Active Input Handling, in the Player settings, must include the Input Manager.

using System;
using System.Threading.Tasks;
using Rtgp;
using UnityEngine;

public class CompareSpheres : MonoBehaviour
{
    public string link;
    public string participant = "p01";
    public float gapSeconds = 0.5f;

    static readonly KeyCode[] Keys = { KeyCode.LeftArrow, KeyCode.RightArrow };
    readonly GameObject[] spheres = new GameObject[2];
    RtgpSession session;
    TaskCompletionSource<int?> keyPress; // the index in Keys, or null on a timeout
    double onsetSeconds, timeoutSeconds, rtSeconds;
    string message = "Connecting...";
    bool isDestroyed;

    // Each await resumes on Unity's main thread, and frames keep rendering meanwhile.
    async void Start()
    {
        for (var index = 0; index < spheres.Length; index++)
        {
            spheres[index] = GameObject.CreatePrimitive(PrimitiveType.Sphere);
            spheres[index].transform.position = new Vector3(3 * index - 1.5f, 1, 0);
            spheres[index].SetActive(false);
        }
        try
        {
            using (session = await RtgpSession.JoinAsync(link, participant, Application.persistentDataPath))
                await RunTrialsAsync();
        }
        catch (OperationCanceledException) // OnDestroy disposed the session
        {
        }
        catch (Exception error)
        {
            message = error.Message;
            Debug.LogException(error);
        }
    }

    async Task RunTrialsAsync()
    {
        message = "Which sphere is larger? Use the arrow keys.";
        var gap = Task.Delay(TimeSpan.FromSeconds(gapSeconds));
        while (!isDestroyed)
        {
            var trial = await session.NextTrialAsync();
            await gap;
            if (isDestroyed || (bool)trial["done"]) break;

            var targetIndex = UnityEngine.Random.Range(0, 2);
            for (var index = 0; index < spheres.Length; index++)
            {
                var scale = index == targetIndex ? 1 + (float)trial["stimulus"]["difference"] : 1;
                spheres[index].transform.localScale = new Vector3(scale, scale, scale);
                spheres[index].SetActive(true);
            }
            onsetSeconds = Time.realtimeSinceStartupAsDouble;
            timeoutSeconds = (double?)trial["timeout_s"] ?? double.PositiveInfinity;
            keyPress = new TaskCompletionSource<int?>();
            var keyIndex = await keyPress.Task;
            foreach (var sphere in spheres) sphere.SetActive(false);

            gap = Task.Delay(TimeSpan.FromSeconds(gapSeconds)); // the request runs during the gap
            if (keyIndex == null) await session.RespondAsync(null, null);
            else await session.RespondAsync(keyIndex == targetIndex, rtSeconds);
        }
        message = "That was the last one. Thank you!";
    }

    // Input is polled once a frame, so rtSeconds has a resolution of one frame.
    void Update()
    {
        if (keyPress == null || keyPress.Task.IsCompleted) return;
        rtSeconds = Time.realtimeSinceStartupAsDouble - onsetSeconds;
        var keyIndex = Array.FindIndex(Keys, key => Input.GetKeyDown(key));
        if (keyIndex >= 0) keyPress.SetResult(keyIndex);
        else if (rtSeconds > timeoutSeconds) keyPress.SetResult(null);
    }

    void OnGUI() => GUILayout.Label(message);

    void OnDestroy()
    {
        isDestroyed = true;
        session?.Dispose();
    }
}
