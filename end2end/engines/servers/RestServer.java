import java.net.InetSocketAddress;
import java.util.HashMap;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;

/** Iceberg's own REST servlet on loopback. Arguments: the port, then the catalog's properties as KEY=VALUE. */
public class RestServer {
  public static void main(String[] arguments) throws Exception {
    var properties = new HashMap<String, String>();
    for (int i = 1; i < arguments.length; i++) {
      String[] pair = arguments[i].split("=", 2);
      properties.put(pair[0], pair[1]);
    }
    // Trino asks for views, which the first schema lacks.
    properties.put("jdbc.schema-version", "V1");
    var catalog = new JdbcCatalog();
    catalog.initialize("rest", properties);

    var context = new ServletContextHandler();
    context.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
    // By default Jetty rejects %1F, which separates the levels of a namespace.
    context.getServletHandler().setDecodeAmbiguousURIs(true);
    server.getConnectors()[0].getConnectionFactory(HttpConnectionFactory.class)
        .getHttpConfiguration().setUriCompliance(UriCompliance.UNSAFE);
    server.setHandler(context);
    server.start();
    server.join();
  }
}
